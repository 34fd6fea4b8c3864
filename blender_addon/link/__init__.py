"""Talks to the backend. Nothing here imports `bpy`."""


class Problem(Exception):
    """Something the artist can act on. The message says what happened and what to do next."""
