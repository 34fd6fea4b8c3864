"""The request of each task.

The commands' flags, a batch's columns and the HTTP schema all come from these.
"""

import secrets
from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal, Self, TypeAlias, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    model_validator,
)

from panfusion.quality import QualityName

from .options import Metavar, Offer, plain_type

MAX_PROMPT = 2000  # characters
MAX_STEPS = 96  # of an exploration
MAX_WIDE_STEPS = 24  # of one that is wider than USUAL_EXPLORED
USUAL_EXPLORED = 4096  # pixels: the widest exploration, unless a size is given

ImageFormat = Literal["exr", "hdr", "png", "jpg"]
Output = Literal["steps", "mesh", "gaussians"]
SunPlace = tuple[Annotated[float, Field(ge=-360, le=360)], Annotated[float, Field(ge=1, le=89)]]


def _tidy(text: str | None) -> str | None:
    return text and " ".join(text.replace("\ufeff", " ").replace("\0", " ").split())


Text = Annotated[str, Field(max_length=MAX_PROMPT), AfterValidator(_tidy), Metavar("TEXT")]
# Its bytes: base64 over HTTP, and a path for the command.
File = Annotated[bytes, Field(repr=False)]
OptionalFile = Annotated[bytes | None, Field(repr=False)]
DEGREES = Metavar("DEGREES")
METRES = Metavar("METRES")


class Request(BaseModel):
    """What every task has: which model paints, and how."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        val_json_bytes="base64",
        ser_json_bytes="base64",
    )
    # Options of other tasks that it takes, and has no use for.
    ignored: ClassVar[tuple[str, ...]] = ()

    prompt: Text = ""
    negative_prompt: Annotated[Text, Offer.BATCH_FLAG, Offer.BATCH_COLUMN] = Field(
        "", description="what to steer away from"
    )
    seed: Annotated[int, Offer.BATCH_FLAG, Offer.BATCH_COLUMN] = Field(
        default_factory=lambda: secrets.randbelow(2**31),
        ge=0,
        lt=2**63,
        description="the same seed gives the same picture; by default a new one",
    )
    # The command's --model may be a path, which a client must never give. So it goes into the
    # `ModelSpec` instead.
    model: Annotated[str | None, Offer.NO_FLAG] = Field(
        None, max_length=200, description="a name from /v1/models"
    )
    download: Annotated[bool, Offer.BATCH_FLAG] = Field(
        True, description="download a model that is missing"
    )
    quality: Annotated[QualityName, Offer.BATCH_FLAG, Offer.BATCH_COLUMN] = Field(
        "default", description="draft is the fastest, and published is the model's own sampling"
    )
    steps: Annotated[int | None, Offer.BATCH_FLAG, Offer.BATCH_COLUMN] = Field(
        None, ge=1, le=500, description="denoising steps; by default the quality's"
    )
    guidance: Annotated[float | None, Offer.BATCH_FLAG, Offer.BATCH_COLUMN] = Field(
        None,
        ge=1,
        le=30,
        description="how closely to follow the prompt; by default the model's own",
    )
    views: Annotated[bool | None, Offer.BATCH_FLAG] = Field(
        None,
        description="run PanFusion's second branch, which is slower; by default as the model does",
    )

    @model_validator(mode="before")
    @classmethod
    def _without_other_tasks_options(cls, given: object) -> object:
        """Clients and the job store may spell out every option of every task, with the default
        where it is unused.
        """
        if not isinstance(given, Mapping):
            return given
        own = {}
        for name, value in given.items():
            tasks = [task for task, kind in REQUESTS.items() if name in kind.model_fields]
            if name in cls.model_fields or not tasks:
                own[name] = value
            elif name not in cls.ignored and not _is_default(REQUESTS[tasks[0]], name, value):
                raise ValueError(f"{name}: only for the task {' or '.join(map(repr, tasks))}")
        return own

    def files(self) -> dict[str, bytes]:
        """Those that are given, by their field."""
        fields = (name for name in file_fields(type(self)) if getattr(self, name) is not None)
        return {name: getattr(self, name) for name in fields}


class HdriRequest(Request):
    """What the tasks that give one HDRI have."""

    size: Annotated[int | None, Offer.BATCH_FLAG, Offer.BATCH_COLUMN] = Field(
        None,
        ge=64,
        le=16384,
        multiple_of=2,
        description="an even width in pixels; by default the input's, or at least 1024",
    )
    upscaler: Annotated[Literal["auto", "neural", "plain"], Offer.BATCH_FLAG] = Field(
        "auto",
        description="neural is Real-ESRGAN, plain is bicubic, and auto is neural if available",
    )
    detail: Annotated[float, Metavar("STRENGTH"), Offer.BATCH_FLAG, Offer.BATCH_COLUMN] = Field(
        0.0, ge=0, le=0.6, description="add detail by tiled diffusion; try 0.3"
    )
    repair: Annotated[bool, Offer.BATCH_FLAG] = Field(
        True, description="mend a seam and pinched poles"
    )
    # The command takes it from the ending of its output.
    format: Annotated[ImageFormat, Offer.NO_FLAG, Offer.BATCH_FLAG] = Field(
        "exr", description="the kind of file"
    )


class GenerateRequest(HdriRequest):
    """Paint a panorama, and make an HDRI of it."""

    task: Annotated[Literal["generate"], Offer.NO_FLAG] = "generate"
    prompt: Annotated[Text, Metavar("PROMPT"), Offer.POSITIONAL, Offer.BATCH_COLUMN] = Field(
        "", description="the place, such as 'a sunlit loft'"
    )
    layout: Annotated[OptionalFile, Offer.BATCH_FLAG, Offer.BATCH_COLUMN] = Field(
        None,
        description="the room, as a 2:1 distance map: EXR or .npy in metres, or 16-bit PNG in millimetres",
    )
    layout_strength: Annotated[float, Offer.BATCH_COLUMN] = Field(
        1.0, ge=0, le=2, description="how firmly the layout steers"
    )
    outside: Annotated[str | None, AfterValidator(_tidy), Offer.NO_FLAG] = Field(
        None,
        max_length=MAX_PROMPT,
        description=(
            "paint what lies outside the prompt's room: "
            "these words, or if empty what the prompt implies"
        ),
    )
    sun_places: Annotated[tuple[SunPlace, ...], Offer.NO_FLAG] = Field(
        (),
        max_length=64,
        description="with `outside`: pairs of yaw and pitch. The sun takes one that suits the hour",
    )
    image: OptionalFile = Field(
        None, description="a panorama to make a variation of, or to repaint"
    )
    mask: OptionalFile = Field(
        None, description="a 2:1 picture that is white where to repaint the image"
    )
    photo: OptionalFile = Field(
        None, description="an ordinary photograph to grow the panorama from; it needs fov"
    )
    fov: Annotated[float | None, DEGREES] = Field(
        None, ge=5, le=150, description="degrees across the photograph's width"
    )
    yaw: Annotated[float, DEGREES] = Field(
        0.0,
        ge=-360,
        le=360,
        description="degrees from the middle column to the photograph, rightwards",
    )
    pitch: Annotated[float, DEGREES] = Field(
        0.0, ge=-90, le=90, description="degrees from the horizon to the photograph, upwards"
    )
    strength: float | None = Field(
        None,
        gt=0,
        le=1,
        description="how much to change; by default 0.6, 0.9 with a mask, or 0.75 with a photo",
    )

    @model_validator(mode="after")
    def _check_start(self) -> Self:
        if not self.prompt:
            raise ValueError("prompt: it is empty; describe the place, such as 'a sunlit loft'")
        if self.mask is not None and self.image is None:
            raise ValueError("image: give the panorama that the mask is for")
        if self.image is not None and self.photo is not None:
            raise ValueError("give an image or a photo, not both")
        if (self.photo is None) != (self.fov is None):
            raise ValueError("fov: a photo and its field of view go together")
        if self.photo is None and (self.yaw or self.pitch):
            raise ValueError("yaw and pitch place a photo, and there is none")
        if self.strength is not None and self.image is None and self.photo is None:
            raise ValueError("strength: it needs an image or a photo")
        return self

    @model_validator(mode="after")
    def _check_room(self) -> Self:
        if self.layout is None and self.layout_strength != 1:
            raise ValueError("layout_strength: it needs a layout")
        if self.layout is not None and self.outside is not None:
            raise ValueError("outside: only for the task 'generate', with no layout")
        if self.sun_places and self.outside is None:
            raise ValueError("sun_places: they need `outside`")
        return self


class EnhanceRequest(HdriRequest):
    """Make an HDRI of any 2:1 panorama."""

    task: Annotated[Literal["enhance"], Offer.NO_FLAG] = "enhance"
    prompt: Text = Field(
        "", description="what it shows: the place, the hour and the weather make its light truer"
    )
    image: Annotated[File, Metavar("PANORAMA"), Offer.POSITIONAL] = Field(
        description="any 2:1 panorama"
    )
    layout: OptionalFile = Field(
        None, description="the room, as a 2:1 distance map. Its openings show where the windows are"
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.detail and not self.prompt:
            raise ValueError("prompt: adding detail needs one; describe what the picture shows")
        return self


class ExploreRequest(Request):
    """Turn a panorama into a 3D scene."""

    ignored = ("upscaler", "repair", "layout_strength")

    task: Annotated[Literal["explore"], Offer.NO_FLAG] = "explore"
    prompt: Text = Field(
        "", description="what it shows; by default the prompt that it was generated from"
    )
    image: Annotated[File, Metavar("PANORAMA"), Offer.POSITIONAL] = Field(
        description="any 2:1 panorama"
    )
    layout: OptionalFile = Field(
        None, description="a 2:1 distance map in true metres: the bare room, or everything"
    )
    furniture: bool = Field(True, description="use a depth model to find what the layout lacks")
    camera_height: Annotated[float, METRES] = Field(
        1.6,
        ge=0.05,
        le=500,
        description="metres above the floor; it sets the scale if there is no layout",
    )
    step_length: Annotated[float, METRES] = Field(
        0.25, ge=0.01, le=20, description="the length of a step, in metres"
    )
    step_count: int = Field(2, ge=0, le=MAX_STEPS, description="the steps in each direction")
    directions: Annotated[tuple[float, ...], DEGREES] = Field(
        (0, 90, 180, 270),
        max_length=MAX_STEPS,
        description="degrees to the right of the middle column",
    )
    outputs: tuple[Output, ...] = Field(
        get_args(Output), min_length=1, max_length=3, description="what to write"
    )
    size: int | None = Field(
        None,
        ge=64,
        le=8192,
        multiple_of=2,
        description=f"the width in pixels; by default the panorama's, up to {USUAL_EXPLORED}",
    )
    strength: float | None = Field(
        None, gt=0, le=1, description="how freely the model paints hidden parts; by default 0.6"
    )
    format: Annotated[Literal["zip"], Offer.NO_FLAG] = "zip"

    @model_validator(mode="after")
    def _check(self) -> Self:
        steps = self.step_count * len(self.directions)
        if not self.furniture and self.layout is None:
            raise ValueError("furniture: to do without the depth model, give a layout")
        if steps > MAX_STEPS:
            raise ValueError(f"there may be {MAX_STEPS} steps in all")
        if steps > MAX_WIDE_STEPS and (self.size or 0) > USUAL_EXPLORED:
            raise ValueError(
                f"above a width of {USUAL_EXPLORED} there may be {MAX_WIDE_STEPS} steps"
            )
        return self


REQUESTS: dict[str, type[Request]] = {
    "generate": GenerateRequest,
    "enhance": EnhanceRequest,
    "explore": ExploreRequest,
}


def _is_default(kind: type[Request], name: str, value: object) -> bool:
    if isinstance(value, list):  # JSON has no tuples
        value = tuple(value)
    return value is None or value == kind.model_fields[name].default


def file_fields(kind: type[Request]) -> list[str]:
    return [
        name for name, field in kind.model_fields.items() if plain_type(field.annotation) is bytes
    ]


def _task_of(given: object) -> str:
    task = (
        given.get("task", "generate")
        if isinstance(given, Mapping)
        else getattr(given, "task", "generate")
    )
    return str(task)


TaskRequest: TypeAlias = GenerateRequest | EnhanceRequest | ExploreRequest

# The same for pydantic, to read JSON with.
TaggedRequest = Annotated[
    Annotated[GenerateRequest, Tag("generate")]
    | Annotated[EnhanceRequest, Tag("enhance")]
    | Annotated[ExploreRequest, Tag("explore")],
    Discriminator(
        _task_of,
        custom_error_type="task",
        custom_error_message=f"task: it must be one of {', '.join(REQUESTS)}",
    ),
]
