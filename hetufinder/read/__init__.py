"""Reading images, and users' tables and lists."""
