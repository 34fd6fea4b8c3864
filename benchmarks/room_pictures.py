"""Renders the manual's picture of the demo room under four prompts.

python -m benchmarks.room_pictures docs/images/demo.jpg
"""

import sys
import tempfile
from pathlib import Path

import bpy
from PIL import Image, ImageDraw

from benchmarks.blender import run_with_addon
from examples.interior import living_room
from examples.light_a_room import light_and_render, new_scene

PROMPTS = (
    "a sunlit living room",
    "a living room by the sea at sunset",
    "a living room on a rainy day",
    "a city apartment at night",
)
WIDTH = 640
HEIGHT = 360


def main() -> None:
    sheet = Image.new("RGB", (2 * WIDTH, 2 * HEIGHT))
    new_scene(living_room.furnished, WIDTH, 24)
    with tempfile.TemporaryDirectory() as folder:
        for index, prompt in enumerate(PROMPTS):
            light_and_render(prompt, 1, Path(folder, "room"))
            picture = Image.open(bpy.path.abspath(bpy.context.scene.render.filepath))
            ImageDraw.Draw(picture).text(
                (10, 8), prompt, font_size=17, stroke_width=2, stroke_fill="#333"
            )
            sheet.paste(picture, (index % 2 * WIDTH, index // 2 * HEIGHT))
    sheet.save(sys.argv[1], quality=88)


if __name__ == "__main__":
    run_with_addon(main)
