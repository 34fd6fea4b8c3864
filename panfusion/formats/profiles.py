"""Converts a picture's colours from what its file states to sRGB's."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageCms

from ..imaging.color import REC709, rgb_to_xyz

_LATTICE = 52  # nodes along each side of a profile's table: every fifth 8-bit level
_D65 = (0.3127, 0.3290)
_ACES_WHITE = (0.32168, 0.33767)
# By the `colorInteropID` that an EXR may state in place of its chromaticities.
NAMED_PRIMARIES = {
    "lin_ap0_scene": (0.7347, 0.2653, 0, 1, 0.0001, -0.077, *_ACES_WHITE),
    "lin_ap1_scene": (0.713, 0.293, 0.165, 0.830, 0.128, 0.044, *_ACES_WHITE),
    "lin_p3d65_scene": (0.68, 0.32, 0.265, 0.69, 0.15, 0.06, *_D65),
    "lin_rec2020_scene": (0.708, 0.292, 0.17, 0.797, 0.131, 0.046, *_D65),
}


def image_to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if not profile:
        return image.convert("RGB")
    source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    mode = {"RGB": "RGB", "GRAY": "L", "CMYK": "CMYK"}.get(source.profile.xcolor_space.strip())
    # Left over from before a conversion.
    if mode is None or (mode == "CMYK") != (image.mode == "CMYK"):
        return image.convert("RGB")
    converted = ImageCms.profileToProfile(
        image.convert(mode), source, ImageCms.createProfile("sRGB"), outputMode="RGB"
    )
    assert converted is not None
    return converted


def deep_to_srgb(encoded: np.ndarray, profile: bytes) -> np.ndarray:
    """Pillow converts 8 bits only.

    So it converts a lattice of colours, and deeper ones are read between those.
    """
    import torch

    lattice = np.stack(
        np.meshgrid(*[np.arange(_LATTICE, dtype=np.uint8) * 5] * 3, indexing="ij"), -1
    )
    table = (
        np.asarray(
            image_to_srgb(Image.fromarray(lattice.reshape(_LATTICE, -1, 3)), profile), np.float32
        )
        / 255
    )
    volume = torch.from_numpy(table).view(*lattice.shape).permute(3, 2, 1, 0)[None]
    read = torch.nn.functional.grid_sample(
        volume, torch.from_numpy(encoded * 2 - 1)[None, None], align_corners=True
    )
    return read[0, :, 0].permute(1, 2, 0).numpy()


def from_primaries(chromaticities: Sequence[float]) -> np.ndarray:
    """The matrix that takes linear light with these primaries to Rec.709."""
    return np.linalg.inv(rgb_to_xyz(REC709)) @ rgb_to_xyz(chromaticities)


def from_profile(profile: bytes) -> np.ndarray:
    """The same for the primaries of a colour profile."""
    source = ImageCms.ImageCmsProfile(io.BytesIO(profile)).profile
    matrices = []
    for one in (source, ImageCms.createProfile("sRGB")):
        colorants = [one.red_colorant, one.green_colorant, one.blue_colorant]
        if None in colorants:
            return np.eye(3)
        matrices.append(np.transpose([colorant[0] for colorant in colorants if colorant]))
    return np.linalg.inv(matrices[1]) @ matrices[0]
