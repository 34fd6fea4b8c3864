"""Lights and renders one scene under each prompt of a list.

The add-on must be installed and enabled.

    blender --background scene.blend --python-exit-code 1 --python examples/render_prompts.py -- prompts.txt out/

It leaves a picture and an HDRI for each line, and does not save the scene.
"""

import argparse
import sys
from pathlib import Path

import bpy


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prompts", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args(sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else [])
    args.out.mkdir(parents=True, exist_ok=True)
    render = bpy.context.scene.render
    if bpy.app.version >= (5, 0):
        render.image_settings.media_type = "IMAGE"
    render.image_settings.file_format = "PNG"
    for number, prompt in enumerate(
        filter(str.strip, args.prompts.read_text("utf-8-sig").splitlines()), 1
    ):
        stem = args.out.resolve() / f"{number:03}_{bpy.path.clean_name(prompt.strip())[:40]}"
        bpy.ops.panfusion.generate(prompt=prompt, seed=args.seed)
        bpy.ops.panfusion.save_exr(filepath=f"{stem}.exr")
        render.filepath = f"{stem}.png"
        bpy.ops.render.render(write_still=True)
        bpy.ops.panfusion.forget()  # so that memory does not grow with the list


if __name__ == "__main__":
    main()
