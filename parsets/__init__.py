"""Ready parsets."""
