"""Fetches what a model needs from the hub, and nothing else, into huggingface_hub's cache."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import huggingface_hub as hub
from tqdm import tqdm

from ..errors import PanFusionError
from ..runtime.monitor import Monitor, Stage
from .catalogue import PARTS, Source

_SETTINGS = ("model_index.json", "config.json", "README.md", "scheduler/*.json", "tokenizer*/*")
# From the best to the worst. Half-precision files are half the download, and nothing runs in more
# than they hold.
_FORMS = (
    r"\.fp16.*\.safetensors",
    r"(-\d+-of-\d+)?\.safetensors",
    r"\.fp16.*\.bin",
    r"(-\d+-of-\d+)?\.bin",
)


@dataclass(frozen=True)
class Plan:
    """The files of one source. Its settings are already here."""

    source: Source
    snapshot: Path
    sizes: dict[str, int]

    @property
    def path(self) -> Path:
        return self.snapshot / self.source.folder / (self.source.file or "")

    @property
    def missing(self) -> dict[str, int]:
        return {
            name: size for name, size in self.sizes.items() if not (self.snapshot / name).exists()
        }


@contextmanager
def _reaching(source: Source) -> Iterator[None]:
    try:
        yield
    except PanFusionError:
        raise
    except Exception as error:  # the hub, HTTP and the disk each have a family of errors
        cause = (
            error.__cause__
            if isinstance(error, hub.errors.LocalEntryNotFoundError) and error.__cause__
            else error
        )
        raise PanFusionError(
            f"cannot download {source.repo}: {' '.join(str(cause).split()).rstrip('.')}. "
            "The bundled model needs no download: choose the model 'starter'"
        ) from error


def _commit(source: Source) -> str:
    is_day = re.fullmatch(r"\d{4}-\d\d-\d\d", source.revision)
    if not is_day and not re.fullmatch(r"[0-9a-f]{7}", source.revision):
        return source.revision
    for commit in hub.list_repo_commits(source.repo):  # the newest first
        if (
            str(commit.created_at.date()) <= source.revision
            if is_day
            else commit.commit_id.startswith(source.revision)
        ):
            return commit.commit_id
    raise LookupError(f"it has no revision {source.revision}")


def _best_weights(names: list[str]) -> list[str]:
    """Of one folder's files, the one best copy of its weights."""
    for form in _FORMS:
        stem = r"(diffusion_pytorch_model|pytorch_model|model)"
        if found := [name for name in names if re.fullmatch(stem + form, PurePosixPath(name).name)]:
            return found
    return []


def plan(source: Source, parts: tuple[str, ...] = PARTS) -> Plan:
    """Fetch a source's small files, and list the weights of those `parts` that it has."""
    root = PurePosixPath(source.folder)
    settings = [
        str(root / name) for name in (*_SETTINGS, *(f"{part}/*.json" for part in {*PARTS, *parts}))
    ]
    with _reaching(source):
        commit = _commit(source)
        patterns = [*settings, "README.md", ".gitattributes"]  # so that some file matches
        snapshot = Path(
            hub.snapshot_download(
                source.repo, revision=commit, allow_patterns=patterns, tqdm_class=_Quiet
            )
        )
        sizes = {
            file.path: file.size
            for file in hub.get_cached_repo_tree(source.repo, revision=snapshot.name)
        }

    def inside(folder: PurePosixPath) -> list[str]:
        return [name for name in sizes if PurePosixPath(name).parent == folder]

    if source.file is not None:
        wanted = [source.file] if source.file in sizes else []
    elif str(root / "model_index.json") in sizes:
        wanted = [str(root / "model_index.json")]
        wanted += [name for part in parts for name in _best_weights(inside(root / part))]
    elif not (wanted := _best_weights(inside(root))):
        files = [name for name in inside(root) if name.endswith(".safetensors")]
        if len(files) == 1:
            source = source.model_copy(update={"folder": "", "file": files[0]})
            wanted = files
    if not wanted:
        raise PanFusionError(
            f"{source.repo} holds no {source.file or 'diffusers model, nor one .safetensors file'}"
        )
    if not source.file:
        wanted += hub.utils.filter_repo_objects(sizes, allow_patterns=settings)
    return Plan(source, snapshot, {name: sizes[name] for name in wanted})


class _Quiet(tqdm):
    def __init__(self, *args: object, **options: object) -> None:
        options.pop("name", None)
        super().__init__(*args, **options | {"disable": True})


def check_space(folder: Path, size: float, what: str) -> None:
    free = shutil.disk_usage(next(one for one in (folder, *folder.parents) if one.exists())).free
    if free < size + 2**28:
        raise PanFusionError(
            f"{what} takes {size / 1e9:.1f} GB, and the disk of {folder} has {free / 1e9:.1f} GB "
            "free. "
            "Make room, or choose the model 'starter'"
        )


def download(plans: list[Plan], title: str, monitor: Monitor) -> Iterator[Path]:
    """Fetch what is missing, and yield each file once it is whole."""
    total = sum(size for one in plans for size in one.missing.values())
    done = 0
    if total:
        check_space(Path(hub.constants.HF_HUB_CACHE), total, title)

    class Reporting(_Quiet):
        def update(self, n: float | None = 1) -> None:
            nonlocal done
            done += int(n or 0)
            monitor.progress(Stage.DOWNLOADING, done, total, title)

    for one in plans:
        for name in one.missing:
            with _reaching(one.source):
                hub.hf_hub_download(
                    one.source.repo, name, revision=one.snapshot.name, tqdm_class=Reporting
                )
            yield one.snapshot / name


def delete(files: set[Path]) -> None:
    """Take files out of their cache, which may not be the one that is set now."""
    repos = {
        folder
        for file in files
        if file.exists()
        for folder in file.parents
        if folder.name.startswith("models--")
    }
    for cache in map(hub.scan_cache_dir, {repo.parent for repo in repos}):
        found = (
            file for repo in cache.repos for revision in repo.revisions for file in revision.files
        )
        cache.delete_files(*(file for file in found if file.file_path in files)).execute()
