"""Holds one model at a time."""

from functools import cache

from panfusion.models import choice, install
from panfusion.models.store import Installed, ModelSpec
from panfusion.painting.interface import Painter, painter_class
from panfusion.runtime import hardware
from panfusion.runtime.monitor import Monitor, Stage

from ..startup import importing


@cache
def import_painter(family: str | None) -> type[Painter]:
    with importing():
        return painter_class(family)


class ModelCache:
    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.device = hardware.choose_device(spec.device)
        self.machine = hardware.describe(self.device)
        self.painter: Painter | None = None
        self._installed: Installed | None = None

    def unload(self) -> None:
        self.painter = None
        self._installed = None
        hardware.release_memory()

    def use_pause(self) -> bool:
        """As `Painter.use_pause`."""
        return self.painter is not None and self.painter.use_pause()

    def prepare(self, name: str | None, monitor: Monitor, *, with_room: bool = False) -> Painter:
        """This model, or else the spec's, or else the default one, ready for a job."""
        name = name or self.spec.name
        wanted = choice.find(name) if name else choice.default(self.machine)
        if not name and choice.model_of(wanted).name == "starter" and self.painter is None:
            monitor.say(
                "Using the small starter model. For photographic ones, see 'panfusion models'."
            )
        installed = install.ensure(wanted, monitor)
        if self.painter is None or installed != self._installed:
            monitor.progress(Stage.LOADING)
            self.unload()
            self.painter = import_painter(installed.model.family)(installed, self.spec)
            self._installed = installed
        self.painter.prepare(monitor, with_room=with_room)
        return self.painter
