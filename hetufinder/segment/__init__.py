"""Running the HeTu-v2 network and turning its instances into physical sources."""
