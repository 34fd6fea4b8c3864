import os
from pathlib import Path


def home() -> Path:
    """The folder of this user's models, jobs and tokens."""
    return Path(os.environ.get("PANFUSION_HOME") or Path.home() / ".panfusion")
