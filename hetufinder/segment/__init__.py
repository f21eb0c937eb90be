"""Running the HeTu-v2 network on an image, to find its instances."""
