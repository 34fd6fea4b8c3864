"""The task 'generate'."""

import json
from dataclasses import replace

from panfusion.painting.interface import Room
from panfusion.prompts.outside import under_a_roof

from .context import Context
from .edits import edit_of
from .finishing import Finisher
from .hints import has_ceiling, hints_for_outside, hints_from
from .outdoors import Outdoors, outdoors_of
from .provenance import provenance
from .requests import GenerateRequest
from .result import Result, with_light

MIN_USUAL_WIDTH = 1024  # pixels, where the request gives no size


def _words_to_paint(prompt: str, outdoors: Outdoors | None, room: Room | None) -> str:
    """The model may be given other words than the prompt: the room's outside, or that it is a room."""
    if outdoors is not None:
        return outdoors.outside.sentence
    return under_a_roof(prompt) if room is not None and has_ceiling(room.distances) else prompt


def generate(request: GenerateRequest, context: Context) -> Result:
    distances = context.layout(request.layout)
    room = None if distances is None else Room(distances, request.layout_strength)
    edit = edit_of(request, context)
    asked = context.start_painting(request, with_room=room is not None)
    outdoors = outdoors_of(request)
    painting = asked.with_prompt(_words_to_paint(request.prompt, outdoors, room))
    usual_width = max(MIN_USUAL_WIDTH, painting.painter.native_size().width)
    size = request.size or edit.width() or usual_width
    finisher = Finisher(request, context, painting)

    linear = edit.paint(painting, room, context.monitor)
    if outdoors is None:
        hints = replace(hints_from(request.prompt, distances, linear), is_painted=True)
    else:
        hints = hints_for_outside(outdoors.outside)
        linear = outdoors.aim(linear)
    # Outdoors the sun is known, and need not be guessed.
    finisher.recover(linear, hints, with_sun=outdoors is None, keep_tones=edit.keeps_tones)
    radiance = finisher.resize(linear, size)
    edit.complete(radiance)
    if outdoors is not None:
        outdoors.set_sun(radiance)

    header = asked.header()
    if outdoors is not None and request.outside is not None:
        header |= {"prompt": outdoors.outside.sentence, "outside": outdoors.record()}
    model_credits = painting.painter.credits(with_room=room is not None)
    header |= provenance([*edit.credits(), *model_credits, *finisher.credits])
    settings = context.model_settings(painting, room)
    settings |= {"task": request.task, "repaired": finisher.repaired}
    header["settings"] = json.dumps(settings | edit.settings() | finisher.size_settings(size))
    return Result(radiance, with_light(radiance, header, hints))
