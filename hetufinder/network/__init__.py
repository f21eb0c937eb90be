"""The HeTu-v2 network on detectron2. Importing any of it needs torch."""
