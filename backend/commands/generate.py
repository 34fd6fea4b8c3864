"""`panfusion generate` and `panfusion enhance`."""

import argparse
from pathlib import Path
from typing import Any

from panfusion.files import muted, write

from ..local_files import FORMATS, check_output, read_input
from ..startup import importing
from . import options


def read_request(args: argparse.Namespace) -> tuple[Any, dict[str, Path]]:
    """The request with its files checked, and their paths."""
    from ..request import FILES, Request, build

    paths = {field: path for field in FILES if (path := getattr(args, field, None))}
    given = {name: value for name, value in vars(args).items() if name in Request.model_fields and name != "model"}
    request = build(Request, **given | {field: read_input(field, path) for field, path in paths.items()})
    with muted(1), muted(2):  # the decoders print their own account of a damaged file
        request.check_files({field: str(path) for field, path in paths.items()})
    return request, paths


def run(args: argparse.Namespace) -> None:
    request, paths = read_request(args)
    names, outputs = {field: str(path) for field, path in paths.items()}, {"": args.output}
    check_output(args.output, [] if args.cube else paths.items())
    if args.cube:
        from panfusion.formats.export import FACES

        outputs = {face: args.output.with_stem(f"{args.output.stem}_{face}") for face in FACES}
        for output in outputs.values():
            check_output(output, paths.items())
    model = options.model(args)

    with importing():
        from panfusion.formats.export import ENCODERS, cube_faces

        from ..runner import Runner
        from .terminal import Terminal

    with Terminal() as terminal:
        result = Runner(*model).run(request, terminal, names)
    for face, radiance in cube_faces(result.radiance) if args.cube else [("", result.radiance)]:
        write(outputs[face], ENCODERS[FORMATS[args.output.suffix.lower()]](radiance, result.header))
        print(f"{outputs[face]} (seed {request.seed})" if request.prompt else outputs[face])


def _add_common(command: Any, task: str) -> None:
    command.set_defaults(run=run, task=task)
    command.add_argument("-o", "--output", type=options.path, required=True, help="an .exr, .hdr, .png or .jpg")
    command.add_argument("--cube", action="store_true", help="write six cube faces, NAME_px to NAME_nz")
    command.add_argument("--seed", type=int, help="default: random")
    options.add_finish(command)
    options.add_sampling(command)
    options.add_model(command)


def register(commands: Any) -> None:
    command = commands.add_parser("generate", help="make one HDRI")
    command.add_argument("prompt", help="the place, such as 'a sunlit loft'")
    _add_common(command, "generate")
    files = {
        "layout": "a 2:1 distance map: EXR or .npy in metres, or 16-bit PNG in millimetres",
        "image": "a panorama to make a variation of, or to repaint",
        "mask": "a 2:1 picture that is white where to repaint the image",
        "photo": "an ordinary photograph to grow the panorama from; needs --fov",
    }
    for field, text in files.items():
        command.add_argument(f"--{field}", metavar="FILE", type=options.path, help=text)
    command.add_argument("--layout-strength", type=float, help="how firmly it steers, from 0 to 2 (default: 1)")
    command.add_argument("--strength", type=float, help="how far to depart from the image, up to 1")
    command.add_argument("--fov", type=float, help="degrees across the photograph's width")
    command.add_argument("--yaw", type=float, help="degrees from the middle column to the photograph, rightwards")
    command.add_argument("--pitch", type=float, help="degrees from the horizon to the photograph, upwards")

    command = commands.add_parser("enhance", help="make an HDRI of any 2:1 panorama")
    command.add_argument("image", type=options.path, help="the panorama")
    command.add_argument("--prompt", help="what it shows, if the model is to add detail or repaint the poles")
    _add_common(command, "enhance")
