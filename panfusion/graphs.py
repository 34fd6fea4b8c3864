"""Replays a call's steps as CUDA graphs, which spares launching each kernel from Python."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from .quality import Move
from .sampling import Predictor


class Replayed:
    """Stands in for a `Predictor` for one call. Each kind of step runs once as it is, and is then captured."""

    def __init__(self, predict: Predictor) -> None:
        self.moves, self._predict, self._pool = predict.moves, predict, torch.cuda.graph_pool_handle()
        self._graphs: dict[Move, Any] = {}

    @staticmethod
    def suits(predict: Predictor) -> bool:
        """A captured step must copy nothing from the computer's memory, and keep nothing for the next."""
        plain = not predict.chunked and predict.tile is None and predict.text.pooled is None
        return plain and predict.quality.reuse == 1 and predict.text.tokens.is_cuda

    def __call__(self, sample: Tensor, timestep: Tensor, move: Move) -> Tensor:
        move = replace(move, turn=move.turn % 4)
        if move not in self._graphs:  # this also builds the geometry, and lets the libraries choose their kernels
            self._graphs[move] = None
            return self._predict(sample, timestep, move)
        with torch.cuda.device(sample.device):
            if self._graphs[move] is None:
                graph, inputs = torch.cuda.CUDAGraph(), (sample.clone(), timestep.clone())
                with torch.cuda.graph(graph, self._pool):
                    self._graphs[move] = graph, inputs, self._predict(*inputs, move)
            graph, inputs, output = self._graphs[move]
            for held, new in zip(inputs, (sample, timestep), strict=True):
                held.copy_(new)
            graph.replay()
            return output.clone()  # the graphs share their memory
