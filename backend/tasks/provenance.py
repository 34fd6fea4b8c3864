"""The models and the licences of all that went into a result."""

from collections.abc import Iterable

from panfusion.formats.export import Header
from panfusion.formats.pictures import Picture
from panfusion.painting.interface import Credit

NOT_STATED = "not stated"
_JOINT = " + "


def credit_of(picture: Picture) -> Credit:
    return Credit(picture.header.get("licence"), picture.header.get("model"))


def provenance(credits: Iterable[Credit]) -> Header:
    """Each name and each licence stands once, in the order given."""
    models: list[str] = []
    licences: list[str] = []
    for credit in credits:
        licences += (credit.licence or NOT_STATED).split(_JOINT)
        if credit.model:
            models += credit.model.split(_JOINT)
    lists = {"model": models, "licence": licences}
    return {key: _JOINT.join(dict.fromkeys(words)) for key, words in lists.items() if words}
