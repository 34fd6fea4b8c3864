"""Panoramas as arrays: the sphere's conventions, colour, resizing, views and distance maps."""
