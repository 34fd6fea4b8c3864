"""What describes a model, and the models that can be had by name."""

import tomllib
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

STABLE_DIFFUSION = "panfusion.painting.stable_diffusion:StableDiffusionPainter"
PARTS = ("unet", "vae", "text_encoder", "text_encoder_2", "adapter", "controlnet")
SCHEDULERS = {
    "ddim": "DDIMScheduler",
    "euler": "EulerDiscreteScheduler",
    "euler-a": "EulerAncestralDiscreteScheduler",
    "dpm++": "DPMSolverMultistepScheduler",
}


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Source(Frozen):
    """A folder, or one file, of a repository on the hub."""

    repo: str
    revision: str = "main"
    folder: str = ""
    file: str | None = None


class Sampling(Frozen):
    """What is left out comes from the model's own files."""

    template: str | None = Field(None, pattern=r"\{prompt\}")
    negative: str | None = None
    scheduler: Literal["ddim", "euler", "euler-a", "dpm++"] | None = None
    prediction_type: Literal["epsilon", "v_prediction"] | None = None
    height: int | None = Field(None, ge=128, le=2048, multiple_of=64)
    steps: int | None = Field(None, ge=1, le=500)
    guidance: float | None = Field(None, ge=1, le=30)


class Model(Frozen):
    name: str
    title: str = ""
    kind: Literal["panorama", "depth", "upscaler", "distances"] = "panorama"
    family: str | None = None
    licence: str | None = None
    gigabytes: float = 0
    rank: int = -1  # below the starter's, so never the default
    source: Source | None = None
    unet: Source | None = None  # in place of the source's own
    lora: Source | None = None
    page: str | None = None  # where to get a model that is on no hub
    sampling: Sampling = Sampling()

    def __str__(self) -> str:
        return (
            f"{self.title or self.name} ({self.gigabytes:g} GB; licence: "
            f"{self.licence or 'not stated'})"
        )


class Family(Frozen):
    """What the models of one architecture have in common."""

    painter: str = STABLE_DIFFUSION  # the class that runs them
    parts: tuple[str, ...] = PARTS  # the folders of a repository that hold weights
    parameters: float  # with the depth ControlNet
    working_gigabytes: float = 3  # of a GPU's memory, beside the weights
    trainable: bool = False  # whether `panfusion train` can give them the second branch
    depth: str | None = None  # the name of the ControlNet that lets them follow a room
    text_width: int | None = None  # by which a user's own model is known for one of them
    base: Source | None = None  # has the configs and tokenizers that a single file lacks


_DATA = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
FAMILIES = {name: Family(**family) for name, family in _DATA["families"].items()}
CATALOGUE = {model["name"]: Model(**model) for model in _DATA["models"]}
RECOMMENDED = CATALOGUE[_DATA["recommended"]]


def family_of(text_width: int) -> str | None:
    """The family whose UNet reads prompts of this width."""
    return next(
        (name for name, family in FAMILIES.items() if family.text_width == text_width), None
    )
