"""Spreads the rows over a Ray cluster.

Results come back here, so each arrives once and no disk need be shared.

Ray's own pools do not serve. `ActorPool` hands a dead actor the next row and does not say which row
was lost, and tasks and Ray Data give every worker the same resources, where a node without a GPU
should hold one copy of the model.
"""

import logging
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import ray
from ray.actor import ActorHandle
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from panfusion.errors import PanFusionError
from panfusion.models.store import ModelSpec

from .rows import Row
from .work import Failed, Outcome, Worker

MAX_LOSSES = 3  # a row that has been on this many workers as they died is taken to be the cause


@dataclass(frozen=True)
class _Slot:
    """Room for one worker."""

    node: str
    resources: dict[str, int]


@dataclass(frozen=True)
class _Call:
    """What a worker is doing. With no row, it is loading the model."""

    worker: ActorHandle
    slot: _Slot
    row: Row | None = None


def _find_slots() -> list[_Slot]:
    """One for each GPU or, if the cluster has none, for each node."""
    nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
    gpus = [
        _Slot(node, {"num_gpus": 1})
        for node, has in nodes.items()
        for _ in range(int(has.get("GPU", 0)))
    ]
    return gpus or [
        _Slot(node, {"num_cpus": int(has["CPU"])})
        for node, has in nodes.items()
        if has.get("CPU", 0) >= 1
    ]


class _Pool:
    def __init__(self, rows: list[Row], spec: ModelSpec) -> None:
        self._spec = spec
        self._download = rows[0].settings.download
        self._waiting = deque(rows)
        self._running: dict[ray.ObjectRef, _Call] = {}
        self._idle: list[_Call] = []
        self._losses: Counter[int] = Counter()  # by the row's line
        self._last_problem = "it has no node with a free GPU or CPU"

    def _start_worker(self, slot: _Slot) -> None:
        on_its_node = NodeAffinitySchedulingStrategy(slot.node, soft=False)
        remote_class = ray.remote(Worker).options(scheduling_strategy=on_its_node, **slot.resources)
        worker = cast(ActorHandle, remote_class.remote(self._spec))
        self._running[worker.prepare.remote(self._download)] = _Call(worker, slot)

    def _hand_out(self) -> Iterator[tuple[Row, Outcome]]:
        while self._waiting and self._idle:
            row = self._waiting.popleft()
            try:
                request = row.request()
            except PanFusionError as error:
                yield row, Failed(str(error))
                continue
            idle = self._idle.pop()
            self._running[idle.worker.make.remote(request)] = _Call(idle.worker, idle.slot, row)

    def _after_death(self, slot: _Slot, row: Row) -> Iterator[tuple[Row, Outcome]]:
        self._losses[row.line] += 1
        if self._losses[row.line] < MAX_LOSSES:
            self._waiting.appendleft(row)
        else:
            yield row, Failed(f"{MAX_LOSSES} workers died while they made it")
        self._start_worker(slot)  # which comes to nothing if the node itself has gone

    def _collect_one(self) -> Iterator[tuple[Row, Outcome]]:
        (finished,), _ = ray.wait(list(self._running))
        call = self._running.pop(finished)
        try:
            outcome = ray.get(finished)
        except ray.exceptions.RayError as error:
            self._last_problem = str(error).strip().rpartition("\n")[2]
            if call.row is not None:
                yield from self._after_death(call.slot, call.row)
            return
        if call.row is None and outcome is not None:  # it cannot load the model, so it gets no rows
            self._last_problem = outcome.error
            return
        self._idle.append(call)
        if call.row is not None:
            yield call.row, outcome

    def run(self) -> Iterator[tuple[Row, Outcome]]:
        for slot in _find_slots():
            self._start_worker(slot)
        while True:
            yield from self._hand_out()
            if not self._waiting and all(call.row is None for call in self._running.values()):
                return
            if not self._running:
                raise PanFusionError(f"the Ray cluster has no worker left: {self._last_problem}")
            yield from self._collect_one()


def make_on_ray(rows: list[Row], spec: ModelSpec, address: str) -> Iterator[tuple[Row, Outcome]]:
    if not rows:
        return
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise PanFusionError(f"cannot reach the Ray cluster at {address}: {error}") from error
    try:
        yield from _Pool(rows, spec).run()
    finally:
        ray.shutdown()
