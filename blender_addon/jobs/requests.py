"""Has the backend carry a request out."""

import io
import math

import bpy
import numpy as np

from ..activity import activity
from ..link import NeedsDownload, Problem, generation
from ..link.client import Client
from ..link.schema import Request
from ..link.steps import Steps, in_thread


def layout_file(distances: np.ndarray, rotation: float | None = None) -> bytes:
    """A .npy file, in the axes of a world that is turned by `rotation`."""
    columns = round((rotation or 0) / math.pi * len(distances))
    stream = io.BytesIO()
    np.save(stream, np.roll(distances, columns, 1))
    return stream.getvalue()


def send(
    client: Client, request: Request, *, download: bool, can_ask: bool
) -> Steps[generation.Result]:
    """With nobody to ask about a download, a request that names no model gets the starter."""
    if download and client.address.is_loopback and not bpy.app.online_access:
        raise Problem("Downloading needs Allow Online Access, in Preferences > System")
    try:
        return (yield from generation.generate(client, request | {"download": download}))
    except NeedsDownload as need:
        if can_ask:
            raise
        activity.models = yield from in_thread(client.models)
        if "model" in request or any(
            model.default and model.installed for model in activity.models
        ):
            raise Problem(f"{need}. Pass download=True to allow that") from need
        print(
            "PanFusion: using the starter model. Pass download=True for a photographic one. "
            f"{need}."
        )
        return (
            yield from generation.generate(
                client, request | {"download": False, "model": "starter"}
            )
        )
