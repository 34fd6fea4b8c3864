"""Compares generated panoramas with the real ones whose captions they were made from."""

import warnings
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchmetrics.image import fid, inception
from tqdm.auto import tqdm

from ..finish.poles import pinch
from ..finish.seam import seam_ratio
from ..imaging import sphere
from ..imaging.color import from_srgb8
from ..network.rig import view_images
from ..training.data import Panoramas
from .networks import INCEPTION, PAPER_CLIP, Networks
from .outline import row_steps, wall_mask

RANDOM_VIEWS = 20
HORIZON = np.array([(45.0 * step, 0) for step in range(8)])
MAX_RIVALS = 200  # other rooms or captions that each picture is compared with
_SETS = {"panoramas": "panoramas", "random": "20 random views", "horizon": "8 horizon views"}


@dataclass(frozen=True)
class Figure:
    name: str
    value: float | None
    better: str
    real: float | None = None  # the same for the real panoramas
    note: str = ""


class _Given(nn.Identity):
    """Tells torchmetrics that it gets features, not pictures."""

    def __init__(self, num_features: int) -> None:
        super().__init__()
        self.num_features = num_features


def frechet(real: Tensor, made: Tensor) -> float:
    metric = fid.FrechetInceptionDistance(_Given(real.shape[-1]))
    metric.update(real.flatten(0, -2).double(), real=True)
    metric.update(made.flatten(0, -2).double(), real=False)
    return max(0, float(metric.compute()))


def _inception_score(logits: Tensor) -> float:
    with torch.random.fork_rng(), warnings.catch_warnings(action="ignore"):
        torch.manual_seed(0)  # it shuffles
        metric = inception.InceptionScore(
            nn.Identity(), splits=min(10, 1 + logits[..., 0].numel() // 500)
        )
        metric.update(logits.flatten(0, -2))
        return float(metric.compute()[0])


def _wins(scores: np.ndarray) -> float:
    """How often a picture scores higher with its own than with another's, in an (own, anyone's)
    table.
    """
    return float((scores.diagonal()[:, None] > scores).sum() / (len(scores) * (len(scores) - 1)))


class Judge:
    """Looks at the real panoramas once, and then scores any number of sets that were made from
    their captions.
    """

    def __init__(self, data: Panoramas, networks: Networks) -> None:
        self._data = data
        self._networks = networks
        self._real = self._look(data.pixels, "real")

    @torch.no_grad()
    def _look(self, pictures: np.ndarray, label: str) -> dict[str, Tensor]:
        networks = self._networks
        seen = defaultdict(list)
        for index, picture in enumerate(
            tqdm(pictures, f"looking at the {label} ones", mininterval=2)
        ):
            panorama = torch.tensor(picture).permute(2, 0, 1)[None] / 255
            linear = from_srgb8(picture)
            cameras = np.concatenate(
                [sphere.random_cameras(np.random.default_rng(index), RANDOM_VIEWS), HORIZON]
            )
            views = view_images(panorama, cameras[None], len(picture) // 2)
            features = networks.features(views)
            found = {"panoramas": networks.features(panorama), "random": features[:RANDOM_VIEWS]}
            found |= {
                "horizon": features[RANDOM_VIEWS:],
                "autoencoded": networks.autoencoded(panorama),
            }
            found |= {
                "panoramas logits": networks.logits(panorama),
                "horizon logits": networks.logits(views[RANDOM_VIEWS:]),
            }
            sides = F.normalize(found["horizon"][::2], dim=1)  # the four that do not overlap
            numbers = {
                "repetition": 100 * float((sides @ sides.T).clamp(min=0).triu(1).sum()) / 6,
                "seam": seam_ratio(linear),
                "pole": (pinch(linear, 90) + pinch(linear, -90)) / 2,
            }
            if not isinstance(networks.clip, str):
                numbers["clip"] = networks.clip_score(panorama, self._data.captions[index][0])
            for name, value in (
                found | {name: torch.tensor(number) for name, number in numbers.items()}
            ).items():
                seen[name].append(value)
        return {name: torch.stack(values) for name, values in seen.items()}

    def _layout_fit(self, pictures: np.ndarray) -> float | None:
        guided = list(self._data.layouts)[:MAX_RIVALS]
        if len(guided) < 2:
            return None
        outlines = np.stack(
            [np.diff(wall_mask(self._data.layouts[index]), axis=0).ravel() for index in guided]
        )
        steps = np.stack([row_steps(pictures[index]).ravel() for index in guided])
        return _wins(steps @ outlines.T.astype(np.float32) / outlines.sum(1).clip(1))

    def _prompt_fit(self, seen: dict[str, Tensor]) -> float:
        made, real = (one["horizon"][:MAX_RIVALS].mean(1) for one in (seen, self._real))
        return _wins(
            (F.normalize(made - made.mean(0)) @ F.normalize(real - real.mean(0)).T).numpy()
        )

    def score(self, pictures: np.ndarray, reseeded: np.ndarray) -> list[Figure]:
        """`reseeded` holds the first few again, from other seeds."""
        seen = self._look(pictures, "generated")
        real = self._real
        choice = self._networks.choice

        def unlike(*reasons: str | bool) -> str:
            return "; ".join(f"not the paper's {reason}" for reason in reasons if reason)

        def mean(name: str, title: str, better: str, note: str = "") -> Figure:
            return Figure(title, float(seen[name].mean()), better, float(real[name].mean()), note)

        note = unlike(choice.features != INCEPTION and "features")
        figures = [
            Figure(
                f"Fréchet distance, {title}", frechet(real[name], seen[name]), "lower", None, note
            )
            for name, title in _SETS.items()
        ]
        figures.append(
            Figure(
                "FAED",
                frechet(real["autoencoded"], seen["autoencoded"]),
                "lower",
                None,
                unlike("autoencoder"),
            )
        )
        for name in ("panoramas", "horizon"):
            ours, theirs = (_inception_score(one[f"{name} logits"]) for one in (seen, real))
            note = unlike(choice.classifier != INCEPTION and "classifier")
            figures.append(Figure(f"Inception score, {_SETS[name]}", ours, "higher", theirs, note))
        if isinstance(self._networks.clip, str):
            figures.append(
                Figure("CLIP score", None, "higher", None, f"not measured: {self._networks.clip}")
            )
        else:
            figures.append(
                mean("clip", "CLIP score", "higher", unlike(choice.clip != PAPER_CLIP and "CLIP"))
            )
        difference = float(np.abs(pictures[: len(reseeded)].astype(np.int16) - reseeded).mean())
        return [
            *figures,
            mean("repetition", "repetition between views", "lower", unlike("features")),
            mean("seam", "seam", "lower"),
            mean("pole", "pole", "lower"),
            Figure("prompt adherence", self._prompt_fit(seen), "higher"),
            Figure(
                "layout adherence",
                self._layout_fit(pictures),
                "higher",
                self._layout_fit(self._data.pixels),
            ),
            Figure("difference between seeds", difference, "higher"),
        ]
