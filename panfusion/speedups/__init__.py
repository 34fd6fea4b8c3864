"""Optional speed-ups. Each wraps a predictor, which knows nothing of them."""

from dataclasses import dataclass

from ..quality import Quality
from ..sampling.predictor import Predict, Predictor
from .compiled import CompiledLayer
from .graphs import CudaGraphs, can_capture
from .reuse import FeatureReuse


@dataclass
class Speedups:
    """Those that a pipeline has turned on."""

    compiled_layer: CompiledLayer | None = None
    cuda_graphs: bool = False

    def wrap(self, predictor: Predictor, quality: Quality) -> Predict:
        if self.compiled_layer is not None and not predictor.chunked:
            for branch in predictor.denoiser.branches.values():
                branch.run_layer = self.compiled_layer
        if quality.reuse > 1:
            return FeatureReuse(predictor)
        if self.cuda_graphs and can_capture(predictor):
            return CudaGraphs(predictor)
        return predictor
