"""The one description of a job, which the command and the service both build."""

import secrets
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

MAX_PROMPT = 2000  # characters
MAX_LAYOUT_BYTES = 600 * 2**20


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, val_json_bytes="base64")

    prompt: Annotated[str, Field(max_length=MAX_PROMPT)]
    negative_prompt: Annotated[str, Field(max_length=MAX_PROMPT)] = ""
    seed: int = Field(default_factory=lambda: secrets.randbelow(2**31), ge=0, lt=2**63, description="Random if absent")
    size: int = Field(1024, ge=64, le=8192, multiple_of=2, description="The result's width in pixels")
    steps: int | None = Field(None, ge=1, le=500, description="The model's own if absent")
    guidance: float | None = Field(None, ge=1, le=30, description="The model's own if absent")
    views: bool = Field(True, description="False runs the panorama branch alone")
    layout: bytes | None = Field(None, repr=False, description="An EXR, .npy or 16-bit PNG distance map, in base64")

    @field_validator("prompt", "negative_prompt")
    @classmethod
    def _tidy(cls, text: str) -> str:
        return " ".join(text.replace("\ufeff", " ").replace("\0", " ").split())

    @field_validator("prompt")
    @classmethod
    def _not_empty(cls, text: str) -> str:
        if not text:
            raise ValueError("it is empty; describe the place, such as 'a sunlit loft'")
        return text


def describe(errors: Iterable[Mapping[str, Any]]) -> str:
    """pydantic's findings as one line."""
    return "; ".join(f"{error['loc'][-1]}: {error['msg'].removeprefix('Value error, ')}" for error in errors)
