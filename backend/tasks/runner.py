"""Runs requests, for the commands, the service and batches alike."""

from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name

from panfusion.models.store import ModelSpec
from panfusion.runtime.monitor import Monitor

from ..startup import importing
from .context import Context, check_memory
from .model_cache import ModelCache
from .requests import TaskRequest
from .result import Result
from .validation import FileNames


@cache
def import_task(name: str) -> Callable[[TaskRequest, Context], Result]:
    """The function of that name, in the module of that name.

    Its libraries take a while to import.
    """
    with importing():
        return resolve_name(f"{__package__}.{name}:{name}")


class Runner:
    """Loads a model when a request needs one, and keeps it."""

    def __init__(self, spec: ModelSpec) -> None:
        self.models = ModelCache(spec)

    def run(
        self,
        request: TaskRequest,
        monitor: Monitor | None = None,
        file_names: FileNames | None = None,
    ) -> Result:
        context = Context(self.models, monitor or Monitor(), file_names or {})
        context.monitor.may_download = request.download
        check_memory(request.size or 0)
        return import_task(request.task)(request, context)
