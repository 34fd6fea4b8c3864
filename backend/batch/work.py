"""Makes the rows: here one after another, or on a Ray cluster."""

import logging
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from panfusion.errors import PanFusionError

from ..request import Request
from .rows import Row

THUMBNAIL = 512  # pixels wide
MAX_LOSSES = 3  # a row that has been on this many workers as they died is taken to be the cause


@dataclass(frozen=True)
class Made:
    data: bytes
    thumbnail: bytes
    header: dict[str, str]


Outcome = Made | str  # or why it failed


class Maker:
    """Keeps one model warm."""

    def __init__(self, model: tuple[Any, ...]) -> None:
        from ..runner import Runner

        self._runner = Runner(*model)

    def prepare(self, download: bool) -> str | None:
        """Load the model, or say why that cannot be done. Then no row could succeed."""

        from ..commands.terminal import Terminal

        try:
            with Terminal() as terminal:
                terminal.may_download = download
                self._runner.engine.use(self._runner.model, terminal)
        except PanFusionError as error:
            return str(error)
        return None

    def make(self, request: Request) -> Outcome:
        try:
            result = self._runner.run(request)
            return Made(result.encode(request.format), result.thumbnail(THUMBNAIL), result.header)
        except PanFusionError as error:
            return str(error)
        except Exception as error:  # the row fails with the reason, and the next one runs
            logging.getLogger(__name__).exception("a row failed")
            return f"{type(error).__name__}: {error}"


def here(rows: list[Row], model: tuple[Any, ...]) -> Iterator[tuple[Row, Outcome]]:
    if not rows:
        return
    maker = Maker(model)
    if problem := maker.prepare(rows[0].settings.download):
        raise PanFusionError(problem)
    for row in rows:
        try:
            yield row, maker.make(row.request())
        except PanFusionError as error:
            yield row, str(error)


def on_ray(rows: list[Row], model: tuple[Any, ...], address: str) -> Iterator[tuple[Row, Outcome]]:
    """One worker for each GPU or, if there is none, for each node. Results come back here, so each arrives once."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    if not rows:
        return
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise PanFusionError(f"cannot reach the Ray cluster at {address}: {error}") from error
    waiting, losses, problem = deque(rows), Counter[int](), "it has no node with a free GPU or CPU"
    busy: dict[Any, tuple[Any, str, Row | None]] = {}

    def hire(node: str) -> None:
        share = {"num_gpus": 1} if has_gpus else {"num_cpus": int(nodes[node]["CPU"])}
        place = NodeAffinitySchedulingStrategy(node, soft=False)
        maker: Any = ray.remote(Maker).options(scheduling_strategy=place, **share).remote(model)
        busy[maker.prepare.remote(rows[0].settings.download)] = maker, node, None

    try:
        nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        has_gpus, idle = any(resources.get("GPU") for resources in nodes.values()), list[Any]()
        for node, resources in nodes.items():
            for _ in range(int(resources.get("GPU", 0)) if has_gpus else int(resources.get("CPU", 0) >= 1)):
                hire(node)
        while waiting or any(row is not None for *_, row in busy.values()):
            while waiting and idle:
                next_row = waiting.popleft()
                try:
                    request = next_row.request()
                except PanFusionError as error:
                    yield next_row, str(error)
                    continue
                maker, node = idle.pop()
                busy[maker.make.remote(request)] = maker, node, next_row
            if not waiting and all(row is None for *_, row in busy.values()):
                break
            if not busy:
                raise PanFusionError(f"the Ray cluster has no worker left: {problem}")
            (ended,), _ = ray.wait(list(busy))
            maker, node, row = busy.pop(ended)
            try:
                outcome = ray.get(ended)
            except ray.exceptions.RayError as error:
                problem = str(error).strip().rpartition("\n")[2]
                if row is not None:
                    losses[row.line] += 1
                    if losses[row.line] < MAX_LOSSES:
                        waiting.appendleft(row)
                    else:
                        yield row, f"{MAX_LOSSES} workers died while they made it"
                    hire(node)  # which comes to nothing if the node itself has gone
                continue
            if row is not None:
                yield row, outcome
            if row is None and outcome is not None:
                problem = outcome
            else:
                idle.append((maker, node))
    finally:
        ray.shutdown()
