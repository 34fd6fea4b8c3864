"""Furnished rooms that nothing was trained on, rendered by Cycles from the nine positions of an
exploration.
"""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from random import Random

import numpy as np
import trimesh

from panfusion.imaging import sphere
from panfusion.runtime.files import atomic, muted
from panfusion.training.synthetic.captions import caption
from panfusion.training.synthetic.dataset import compose, exposure, subject_of
from panfusion.training.synthetic.plan import distance_map

HEIGHT = 512
EYES = [(0, 0, 0)] + [
    (x * far, y * far, 0) for x, y in ((1, 0), (0, -1), (-1, 0), (0, 1)) for far in (0.25, 0.5)
]
CLEAR = 0.8  # metres around the first position, so that no step is blocked


def true_distances(triangles: np.ndarray, height: int) -> np.ndarray:
    mesh = trimesh.Trimesh(**trimesh.triangles.to_kwargs(triangles), process=False)
    rays = sphere.directions(height).reshape(-1, 3)
    points, hits, _ = mesh.ray.intersects_location(np.zeros_like(rays), rays, multiple_hits=False)
    distances = np.full(len(rays), np.inf, np.float32)
    distances[hits] = np.linalg.norm(points, axis=1)
    return distances.reshape(height, -1)


def rooms(folder: Path, first: int) -> Iterator[dict[str, np.ndarray]]:
    """From scene number `first` on. What `folder` lacks is rendered, and kept there."""
    from panfusion.training.synthetic.cycles import Renderer

    folder.mkdir(parents=True, exist_ok=True)
    for number in (one for one in count(first) if subject_of(one).indoors):
        subject = subject_of(number)
        (stage, sky, _) = compose(number)
        file = folder / f"{number}.npz"
        triangles = np.concatenate(stage.triangles)
        if true_distances(triangles, 32).min() < CLEAR:
            continue
        if not file.exists():
            assert stage.plan is not None
            with muted(1):
                renderer = Renderer(HEIGHT)
                panoramas = np.stack([renderer.render(stage, sky, eye) for eye in EYES])
            with atomic(file) as path, path.open("wb") as stream:
                np.savez(
                    stream,
                    panoramas=panoramas * exposure(panoramas[0], subject),
                    true=true_distances(triangles, HEIGHT),
                    bare=distance_map(stage.plan, HEIGHT, ceiling=True, holes=True),
                    prompt=caption(Random(number), subject)[0],
                )
        yield dict(np.load(file)) | {"number": np.array(number)}
