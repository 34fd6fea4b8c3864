"""The one description of a job, which the command, the service and batches all build."""

import secrets
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from panfusion.errors import PanFusionError

MAX_PROMPT = 2000  # characters
MAX_STEPS = 96  # of an exploration
MAX_EXPLORED = 8192  # pixels wide
FOR_EXPLORING = ("step_length", "step_count", "directions", "camera_height", "furniture", "outputs")
FILES = ("layout", "image", "mask", "photo")

Output = Literal["steps", "mesh", "gaussians"]
SunPlace = tuple[Annotated[float, Field(ge=-360, le=360)], Annotated[float, Field(ge=1, le=89)]]
Names = Mapping[str, str]  # what to call each of the files in a message


def _file(description: str) -> Any:
    return Field(None, repr=False, description=f"{description}, in base64")


class Request(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, val_json_bytes="base64", ser_json_bytes="base64"
    )

    task: Literal["generate", "enhance", "explore"] = Field(
        "generate", description="enhance makes an HDRI of `image`, and explore a 3D scene"
    )
    prompt: Annotated[str, Field(max_length=MAX_PROMPT)] = ""
    negative_prompt: Annotated[str, Field(max_length=MAX_PROMPT)] = ""
    seed: int = Field(default_factory=lambda: secrets.randbelow(2**31), ge=0, lt=2**63, description="Random if absent")
    model: str | None = Field(None, max_length=200, description="A name from /v1/models; the default if absent")
    download: bool = Field(True, description="False fails rather than download a model")
    quality: Literal["draft", "default", "published"] = "default"
    steps: int | None = Field(None, ge=1, le=500, description="The model's own if absent")
    guidance: float | None = Field(None, ge=1, le=30, description="The model's own if absent")
    views: bool | None = Field(None, description="False runs the panorama branch alone; the model's own if absent")
    layout: bytes | None = _file("An EXR, .npy or 16-bit PNG distance map")
    layout_strength: float = Field(1.0, ge=0, le=2, description="How firmly the layout steers")
    outside: Annotated[str, Field(max_length=MAX_PROMPT)] | None = Field(
        None, description="Paint what lies outside the prompt's room: these words, or if empty what the prompt implies"
    )
    sun_places: tuple[SunPlace, ...] = Field(
        (), max_length=64, description="With `outside`: pairs of yaw and pitch. The sun takes one that suits the hour"
    )
    image: bytes | None = _file("A panorama to vary, repaint or enhance")
    mask: bytes | None = _file("A 2:1 picture that is white where to repaint `image`")
    photo: bytes | None = _file("An ordinary photograph to grow the panorama from")
    fov: float | None = Field(None, ge=5, le=150, description="Degrees across the photograph's width")
    yaw: float = Field(0.0, ge=-360, le=360, description="Degrees from the middle column to the photograph, rightwards")
    pitch: float = Field(0.0, ge=-90, le=90, description="Degrees from the horizon to the photograph, upwards")
    strength: float | None = Field(None, gt=0, le=1, description="How far to depart from `image` or `photo`")
    size: int | None = Field(None, ge=64, le=16384, multiple_of=2, description="The result's width in pixels")
    upscaler: Literal["auto", "neural", "plain"] = "auto"
    detail: float = Field(0.0, ge=0, le=0.6, description="The strength of a tiled diffusion pass that adds detail")
    repair: bool = Field(True, description="False leaves a seam and pinched poles as they are")
    format: Literal["exr", "hdr", "png", "jpg", "zip"] = Field("exr", description="An exploration is always a zip")

    step_length: float = Field(0.25, ge=0.01, le=20, description="Metres")
    step_count: int = Field(2, ge=0, le=MAX_STEPS, description="In each direction")
    directions: tuple[float, ...] = Field((0, 90, 180, 270), max_length=MAX_STEPS, description="As `yaw`")
    camera_height: float = Field(1.6, ge=0.05, le=500, description="Metres above the floor; the scale, with no layout")
    furniture: bool = Field(True, description="False takes the layout to hold everything, and uses no depth model")
    outputs: tuple[Output, ...] = Field(get_args(Output), min_length=1, max_length=3)

    @model_validator(mode="before")
    @classmethod
    def _own_format(cls, given: Any) -> Any:
        return {"format": "zip"} | given if isinstance(given, dict) and given.get("task") == "explore" else given

    @field_validator("prompt", "negative_prompt", "outside")
    @classmethod
    def _tidy(cls, text: str | None) -> str | None:
        return text and " ".join(text.replace("\ufeff", " ").replace("\0", " ").split())

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        image, photo = self.image is not None, self.photo is not None
        generating, enhancing, exploring = (self.task == task for task in ("generate", "enhance", "explore"))
        changed = [name for name in FOR_EXPLORING if getattr(self, name) != Request.model_fields[name].default]
        steps = self.step_count * len(self.directions)
        faults = {
            "prompt: it is empty; describe the place, such as 'a sunlit loft'": not self.prompt
            and (generating or self.detail),
            "image: give the panorama": not image and (not generating or self.mask is not None),
            "give an image or a photo, not both": image and photo,
            "fov: a photo and its field of view go together": photo != (self.fov is not None),
            "yaw and pitch place a photo, and there is none": not photo and (self.yaw or self.pitch),
            "strength: it needs an image or a photo": self.strength is not None and not (image or photo),
            "layout_strength: it needs a layout": self.layout_strength != 1 and self.layout is None,
            "outside: only for the task 'generate', with no layout": self.outside is not None
            and (not generating or self.layout is not None),
            "sun_places: they need `outside`": self.sun_places and self.outside is None,
            "enhance takes no layout, mask or strength": enhancing and (self.layout or self.mask or self.strength),
            f"{', '.join(changed)}: only for the task 'explore'": changed and not exploring,
            "format: an exploration is a zip, and nothing else is": exploring != (self.format == "zip"),
            "explore takes no mask or detail": exploring and (self.mask or self.detail),
            "furniture: without the depth model, give a layout": not self.furniture and self.layout is None,
            f"there may be {MAX_STEPS} steps in all": steps > MAX_STEPS,
            "above a width of 4096 there may be 24 steps": steps > 24 and (self.size or 0) > 4096,
            f"size: an exploration may be {MAX_EXPLORED} wide at most": exploring and (self.size or 0) > MAX_EXPLORED,
        }
        for fault, found in faults.items():
            if found:
                raise ValueError(fault)
        return self

    def check_files(self, names: Names | None = None) -> None:
        """Refuse files of the wrong kind or size. Pictures are not decoded yet."""
        for field in FILES:
            if (data := getattr(self, field)) is None:
                continue
            name = (names or {}).get(field, f"the {field}")
            if field == "layout":
                from panfusion.formats.layouts import decode_layout

                decode_layout(data, name)
            else:
                from panfusion.formats.pictures import check_picture

                check_picture(data, name, panorama=field != "photo")


def describe(errors: Iterable[Mapping[str, Any]]) -> str:
    """pydantic's findings as one line."""
    findings = []
    for error in errors:
        field = "".join(f"{place}: " for place in error["loc"][-1:] if place != "body")
        findings.append(field + error["msg"].removeprefix("Value error, "))
    return "; ".join(findings)


def build(kind: Any, **given: Any) -> Any:
    """A pydantic model from the values that are not None, or an error of one line."""
    try:
        return kind(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        raise PanFusionError(describe(error.errors())) from error
