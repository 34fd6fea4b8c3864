"""Reads weights that are not in a model folder: checkpoints, single files and LoRAs."""
