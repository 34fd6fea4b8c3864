"""Models by name: the catalogue, downloads, imports and loading."""

from typing import TYPE_CHECKING

from ..runtime.monitor import Monitor

if TYPE_CHECKING:
    from ..pipeline import PanFusionPipeline


def load(
    name: str | None = None, *, device: str = "auto", layout: bool = True
) -> "PanFusionPipeline":
    """A model by its name, folder, file or hub id, or the default one, downloaded if need be and
    fitted to the device.

    With `layout`, a model that has no layout ControlNet gets its family's depth ControlNet.
    """
    from ..runtime.hardware import choose_device, describe
    from . import choice, install, loading, placing

    monitor = Monitor()
    chosen = choose_device(device)
    wanted = choice.find(name) if name else choice.default(describe(chosen))
    pipe = loading.read(install.ensure(wanted, monitor), chosen)
    if layout and pipe.controlnet is None:
        loading.add_depth(pipe, monitor)
    placing.place(pipe, chosen)
    return pipe
