"""`panfusion generate` and `panfusion enhance`."""

import argparse
from pathlib import Path

from panfusion.runtime.files import write

from ..storage.local_files import FORMATS, check_output
from ..tasks.requests import EnhanceRequest, GenerateRequest
from ..terminal import Terminal
from . import flags, options
from .task import read_task


def _face_paths(output: Path) -> dict[str, Path]:
    from panfusion.formats.export import FACES

    return {face: output.with_stem(f"{output.stem}_{face}") for face in FACES}


def run(args: argparse.Namespace) -> None:
    task = read_task(args)
    check_output(args.output, [] if args.cube else task.paths.items())
    faces = _face_paths(args.output) if args.cube else {}
    for path in faces.values():
        check_output(path, task.paths.items())
    spec = options.model_spec(args)
    with Terminal() as terminal:
        result = task.run(spec, terminal)

    from panfusion.formats.export import ENCODERS, cube_faces

    encode = ENCODERS[FORMATS[args.output.suffix.lower()]]
    note = f" (seed {task.request.seed})" if task.request.prompt else ""
    if args.cube:
        for face, radiance in cube_faces(result.radiance):
            write(faces[face], encode(radiance, result.header))
            print(f"{faces[face]}{note}")
    else:
        write(args.output, encode(result.radiance, result.header))
        print(f"{args.output}{note}")


def register(commands: options.Subcommands) -> None:
    tasks = (
        ("generate", GenerateRequest, "make one HDRI"),
        ("enhance", EnhanceRequest, "make an HDRI of any 2:1 panorama"),
    )
    for name, kind, summary in tasks:
        command = commands.add_parser(name, help=summary)
        command.set_defaults(run=run, request_kind=kind)
        command.add_argument(
            "-o", "--output", type=flags.path, required=True, help="an .exr, .hdr, .png or .jpg"
        )
        command.add_argument(
            "--cube", action="store_true", help="write six cube faces, NAME_px to NAME_nz"
        )
        flags.add_flags(command, kind)
        options.add_model(command)
