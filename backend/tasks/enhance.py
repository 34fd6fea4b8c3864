"""The task 'enhance'."""

import json

from panfusion.finish.poles import pinched_poles
from panfusion.formats.export import shorten
from panfusion.formats.pictures import Picture

from .context import Context
from .finishing import Finisher
from .hints import hints_from
from .provenance import credit_of, provenance
from .requests import MAX_PROMPT, EnhanceRequest
from .result import Result, with_light


def _needs_model(request: EnhanceRequest, image: Picture) -> bool:
    """A prompt that only says what the weather is must not cost a download."""
    if not request.prompt:
        return False
    if request.detail or request.model:
        return True
    repaints_poles = request.repair and request.quality != "draft" and not image.is_hdr
    return repaints_poles and bool(pinched_poles(image.linear))


def enhance(request: EnhanceRequest, context: Context) -> Result:
    image = context.panorama(request.image)
    prompt = request.prompt or image.header.get("prompt", "")[:MAX_PROMPT]
    hints = hints_from(prompt, context.layout(request.layout), image.linear)
    painting = context.start_painting(request) if _needs_model(request, image) else None
    size = request.size or image.linear.shape[1]
    finisher = Finisher(request, context, painting)

    if not image.is_hdr:
        finisher.recover(image.linear, hints)
    radiance = finisher.resize(image.linear, size)
    is_unchanged = image.is_hdr and radiance is image.linear
    if not is_unchanged:
        shorten(radiance)

    header = dict(image.header)  # a result of ours keeps its prompt
    if request.prompt:
        header["prompt"] = request.prompt
    credits = [credit_of(image)]
    settings = {"task": request.task, "repaired": finisher.repaired} | finisher.size_settings(size)
    if painting is not None:
        header |= painting.header()
        credits += painting.painter.credits(with_room=False)
        settings = context.model_settings(painting) | settings
    header |= provenance([*credits, *finisher.credits])
    header["settings"] = json.dumps(settings)
    return Result(radiance, with_light(radiance, header, hints))
