"""Procedural, captioned panoramas with distance maps: what the starter model learns from."""
