"""Runs requests, for the commands, the service and batches alike."""

from panfusion.models.store import ModelSpec
from panfusion.runtime.monitor import Monitor

from .context import Context, check_memory
from .model_cache import ModelCache
from .requests import EnhanceRequest, ExploreRequest, GenerateRequest, TaskRequest
from .result import Result
from .validation import FileNames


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
        # Each task's libraries take up to a second to import, so only the one that runs is.
        match request:
            case GenerateRequest():
                from .generate import generate

                return generate(request, context)
            case EnhanceRequest():
                from .enhance import enhance

                return enhance(request, context)
            case ExploreRequest():
                from .explore import explore

                return explore(request, context)
