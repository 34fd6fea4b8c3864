"""The add-on's side of the HTTP interface.

A test holds these types to the backend's OpenAPI schema.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Literal, Self, TypedDict

API = 4  # the level that this add-on is written for
MAX_PROMPT = 2000  # characters


class Request(TypedDict, total=False):
    """The fields that the code sets by name.

    Those in `settings.sent_properties` need no entry here.
    """

    task: Literal["generate", "explore"]
    prompt: str
    seed: int
    model: str
    download: bool
    quality: str
    size: int
    upscaler: Literal["plain"]
    detail: float
    repair: bool
    layout: bytes
    layout_strength: float
    outside: str
    sun_places: list[tuple[float, float]]
    image: bytes
    mask: bytes
    photo: bytes
    fov: float
    yaw: float
    pitch: float
    strength: float
    outputs: list[Literal["mesh"]]
    camera_height: float
    step_length: float
    step_count: int
    directions: list[float]


@dataclass(frozen=True)
class Answer:
    @classmethod
    def from_json(cls, answer: Mapping[str, object]) -> Self:
        """A newer backend may say more. A field that is missing raises KeyError."""
        return cls(**{field.name: answer[field.name] for field in fields(cls)})


@dataclass(frozen=True)
class Status(Answer):
    name: str
    version: str
    api: int
    oldest_api: int
    device: str


@dataclass(frozen=True)
class Listing(Answer):
    """One of the backend's models."""

    name: str
    kind: str
    gigabytes: float
    licence: str
    fits: str
    installed: bool
    downloadable: bool
    default: bool


@dataclass(frozen=True)
class Job(Answer):
    id: str
    state: Literal["queued", "running", "done", "failed", "cancelled"]
    place: int | None
    stage: str
    stage_progress: float
    previews: int
    notes: list[str]
    error: str | None
    needs: str | None
    header: dict[str, str]
