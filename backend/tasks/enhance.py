"""The task 'enhance'."""

import json

from panfusion.formats.export import shorten

from .context import Context
from .finishing import Finisher
from .provenance import credit_of, provenance
from .requests import EnhanceRequest
from .result import Result, with_light


def enhance(request: EnhanceRequest, context: Context) -> Result:
    image = context.panorama(request.image)
    painting = context.start_painting(request) if request.prompt else None
    size = request.size or image.linear.shape[1]
    finisher = Finisher(request, context, painting)

    if not image.is_hdr:
        finisher.recover(image.linear)
    radiance = finisher.resize(image.linear, size)
    is_unchanged = image.is_hdr and radiance is image.linear
    if not is_unchanged:
        shorten(radiance)

    header = dict(image.header)  # a result of ours keeps its prompt
    credits = [credit_of(image)]
    settings = {"task": request.task, "repaired": finisher.repaired} | finisher.size_settings(size)
    if painting is not None:
        header |= painting.header()
        credits += painting.painter.credits(with_room=False)
        settings = context.model_settings(painting) | settings
    header |= provenance([*credits, *finisher.credits])
    header["settings"] = json.dumps(settings)
    return Result(radiance, with_light(radiance, header))
