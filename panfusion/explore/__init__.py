"""Turns one panorama into a place: depth, steps, fusion, and a mesh and Gaussians."""
