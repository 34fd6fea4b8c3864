"""Prompts: as embeddings for the network, and as facts about the scene."""
