"""Talks to the backend, and installs it. Nothing here imports `bpy`."""


class Problem(Exception):
    """Something the artist can act on. The message says what happened and what to do next."""


class NeedsDownload(Problem):
    def __init__(self, what: str) -> None:
        super().__init__(f"This needs {what}, which is not downloaded yet")
