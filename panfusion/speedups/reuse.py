"""Lets several steps share the UNet's deep features (DeepCache, Ma et al. 2024)."""

from collections import deque
from collections.abc import Callable

from torch import Tensor

from ..network.branch import Branch, LayerInputs, Residuals, Stretches
from ..sampling.predictor import Predictor
from ..sampling.schedule import StepPlan


class _CachingBranch(Branch):
    """Repeats what it has cached, in order, for as long as `is_reusing` is set."""

    def __init__(self, branch: Branch) -> None:
        super().__init__(branch.unet, branch.wrap)
        self.run_layer = branch.run_layer
        self.cached: deque[Tensor] = deque()  # two, if the halves of guidance run in turn
        self.is_reusing = False

    def deep_layers(self, x: Tensor, inputs: LayerInputs, residuals: Residuals | None) -> Stretches:
        if self.is_reusing:
            x = self.cached.popleft()
        else:
            x = yield from super().deep_layers(x, inputs, residuals)
        self.cached.append(x)
        return x


class _CachingControlNet:
    """The same for the ControlNet, all of whose layers count as deep."""

    def __init__(self, controlnet: Callable[..., Residuals]) -> None:
        self._controlnet = controlnet
        self.cached: deque[Residuals] = deque()
        self.is_reusing = False

    def __call__(self, *args: object, **options: object) -> Residuals:
        output = self.cached.popleft() if self.is_reusing else self._controlnet(*args, **options)
        self.cached.append(output)
        return output


class FeatureReuse:
    """A step with the same plan as the one before it runs only the UNet's first and last layers."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._last_plan: StepPlan | None = None
        self._caches: list[_CachingBranch | _CachingControlNet] = []
        denoiser = predictor.denoiser
        for name, branch in denoiser.branches.items():
            caching = _CachingBranch(branch)
            denoiser.branches[name] = caching
            self._caches.append(caching)
        if predictor.steering is not None:
            denoiser.controlnet = _CachingControlNet(denoiser.controlnet)
            self._caches.append(denoiser.controlnet)

    def __call__(self, sample: Tensor, timestep: Tensor, plan: StepPlan) -> Tensor:
        for cache in self._caches:
            cache.is_reusing = plan == self._last_plan
            if not cache.is_reusing:
                cache.cached.clear()
        self._last_plan = plan
        return self._predictor(sample, timestep, plan)
