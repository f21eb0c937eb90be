"""Many images, and images too large for memory."""
