"""One request, read from the command line."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from panfusion.models.store import ModelSpec
from panfusion.runtime.files import muted
from panfusion.runtime.monitor import Monitor

from ..startup import importing
from ..storage.local_files import read_input
from ..tasks.requests import TaskRequest, file_fields
from ..tasks.validation import FileNames, build, check_files
from .options import request_options

if TYPE_CHECKING:
    from ..tasks.result import Result


@dataclass(frozen=True)
class Task:
    request: TaskRequest
    paths: dict[str, Path]  # of its files, by their field

    @property
    def file_names(self) -> FileNames:
        return {field: str(path) for field, path in self.paths.items()}

    def run(self, spec: ModelSpec, monitor: Monitor) -> "Result":
        with importing():
            from ..tasks.runner import Runner
        return Runner(spec).run(self.request, monitor, self.file_names)


def read_task(args: argparse.Namespace) -> Task:
    """It fails if an option or a file is bad."""
    given = request_options(args, args.request_kind)
    paths = {
        field: getattr(args, field) for field in file_fields(args.request_kind) if field in given
    }
    given |= {field: read_input(field, path) for field, path in paths.items()}
    task = Task(build(args.request_kind, **given), paths)
    with muted(1), muted(2):  # the decoders print their own account of a damaged file
        check_files(task.request, task.file_names)
    return task
