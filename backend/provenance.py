"""The models and the licences of all that went into a result."""

from pathlib import Path

from safetensors import safe_open

from panfusion.formats.export import Header

NOT_STATED = "not stated"
_JOINT = " + "


def licence_of_lora(path: Path) -> str | None:
    """As the Stability AI Model Metadata Standard has a file state it."""
    with safe_open(path, "numpy") as file:
        return (file.metadata() or {}).get("modelspec.license")


class Provenance:
    """Each name and each licence stands once, in the order in which they were added."""

    def __init__(self) -> None:
        self._models: list[str] = []
        self._licences: list[str] = []

    def add(self, licence: str | None, model: str | None = None) -> None:
        self._licences += (licence or NOT_STATED).split(_JOINT)
        if model:
            self._models += model.split(_JOINT)

    def header(self) -> Header:
        lists = {"model": self._models, "licence": self._licences}
        return {key: _JOINT.join(dict.fromkeys(words)) for key, words in lists.items() if words}
