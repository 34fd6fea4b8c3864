"""Readers for weights that are not in a model folder."""
