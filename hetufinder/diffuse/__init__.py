"""Oddity: diffuse and nested sources that no threshold finds."""
