"""Measures what a model is worth."""
