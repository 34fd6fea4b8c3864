"""Replays a call's steps as CUDA graphs, which spares launching each kernel from Python."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..sampling.predictor import Predictor
from ..sampling.schedule import StepPlan


def can_capture(predictor: Predictor) -> bool:
    """A captured step must copy nothing from the computer's memory, as offloading and SDXL's sizes
    do.
    """
    copies = predictor.chunked or predictor.architecture.has_pooled_embeddings
    return not copies and predictor.tile is None and predictor.text.tokens.is_cuda


@dataclass(frozen=True)
class _Capture:
    """A graph always reads and writes the same tensors."""

    graph: torch.cuda.CUDAGraph
    sample: Tensor
    timestep: Tensor
    output: Tensor


class CudaGraphs:
    """Each kind of step runs once as it is, and is captured the next time."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._pool = torch.cuda.graph_pool_handle()
        self._warmed_up: set[StepPlan] = set()
        self._captures: dict[StepPlan, _Capture] = {}

    def _capture(self, sample: Tensor, timestep: Tensor, plan: StepPlan) -> _Capture:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, self._pool):
            output = self._predictor(sample, timestep, plan)
        return _Capture(graph, sample, timestep, output)

    def __call__(self, sample: Tensor, timestep: Tensor, plan: StepPlan) -> Tensor:
        plan = replace(plan, turn=plan.turn % 4)
        # This builds the geometry, and lets the libraries choose their kernels.
        if plan not in self._warmed_up:
            self._warmed_up.add(plan)
            return self._predictor(sample, timestep, plan)
        with torch.cuda.device(sample.device):
            if plan not in self._captures:
                self._captures[plan] = self._capture(sample.clone(), timestep.clone(), plan)
            capture = self._captures[plan]
            capture.sample.copy_(sample)
            capture.timestep.copy_(timestep)
            capture.graph.replay()
            return capture.output.clone()  # the graphs share their memory
