"""Compiles the layer that a UNet repeats, one shape at a time and only when told to, so no picture
waits for it all.
"""

import logging
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from ..network.branch import LayerInputs, run_layer

MAX_SHAPES = 256

ShapeKey = tuple[object, ...]
CompileBackend = str | Callable[..., object]  # as `torch.compile` takes it


def _shape_key(
    resnet: nn.Module, attention: nn.Module | None, x: Tensor, inputs: LayerInputs
) -> ShapeKey:
    """Layers with the same key can run the same compiled code."""
    processor = None
    if attention is not None:
        processor = type(attention.get_submodule("transformer_blocks.0.attn1").processor)
    return (
        resnet.out_channels,
        processor,
        x.shape,
        x.dtype,
        inputs.text.shape,
        inputs.wrap,
        inputs.batch,
    )


class CompiledLayer:
    """Stands in for `run_layer`.

    A shape that has not been compiled runs as it is, and is noted for `compile_next`.
    """

    def __init__(self, backend: CompileBackend) -> None:
        self._compiled = torch.compile(run_layer, fullgraph=True, dynamic=False, backend=backend)
        self._waiting: dict[ShapeKey, Callable[[], Tensor]] = {}
        self._ready: set[ShapeKey] = set()
        self._has_failed = False

    def __call__(
        self, resnet: nn.Module, attention: nn.Module | None, x: Tensor, inputs: LayerInputs
    ) -> Tensor:
        x = x.contiguous(memory_format=torch.channels_last)
        key = _shape_key(resnet, attention, x, inputs)
        if key in self._ready:
            with torch.compiler.set_stance("eager_on_recompile"):
                return self._compiled(resnet, attention, x, inputs)
        if not self._has_failed and len(self._ready) + len(self._waiting) < MAX_SHAPES:
            self._waiting[key] = partial(self._compiled, resnet, attention, x, inputs)
        return run_layer(resnet, attention, x, inputs)

    @torch.no_grad()
    def compile_next(self) -> bool:
        """Compile one shape, which takes some seconds.

        False says that there was none, or that compiling is no use.
        """
        if not self._waiting:
            return False
        key, run_compiled = self._waiting.popitem()
        try:
            with torch._dynamo.config.patch(recompile_limit=MAX_SHAPES):
                run_compiled()
        except Exception as error:  # no compiler, no Triton, no memory: each has its own error
            logging.getLogger("panfusion").warning(
                "Going on without compiling: %s", str(error).partition("\n")[0]
            )
            self._waiting.clear()
            self._has_failed = True
            return False
        self._ready.add(key)
        return True
