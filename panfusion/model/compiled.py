"""Compiles the layer that a UNet repeats, one shape at a time and only when told to, so no picture waits for it all."""

import logging
from typing import Any

import torch
from torch import Tensor

from .branch import layer

MAX_SHAPES = 256


class CompiledLayer:
    """Stands in for `layer`. A shape that has not been compiled runs as it is, and is noted for `compile_next`."""

    def __init__(self, backend: Any = "inductor") -> None:
        self._compiled = torch.compile(layer, fullgraph=True, dynamic=False, backend=backend)
        self._waiting: dict[tuple[Any, ...], tuple[Any, ...]] = {}
        self._ready: set[tuple[Any, ...]] = set()
        self._room = MAX_SHAPES

    def __call__(self, resnet: Any, attention: Any, x: Tensor, time: Tensor, text: Tensor, *rest: Any) -> Tensor:
        given: Any = (resnet, attention, x.contiguous(memory_format=torch.channels_last), time, text, *rest)
        first = attention and type(attention.transformer_blocks[0].attn1.processor)
        shape = (resnet.out_channels, first, x.shape, x.dtype, text.shape, *rest)
        if shape in self._ready:
            with torch.compiler.set_stance("eager_on_recompile"):
                return self._compiled(*given)
        if len(self._ready) + len(self._waiting) < self._room:
            self._waiting[shape] = given
        return layer(*given)

    @torch.no_grad()
    def compile_next(self) -> bool:
        """Compile one shape, which takes some seconds. False says that there was none, or that compiling is no use."""
        if not self._waiting:
            return False
        shape, given = self._waiting.popitem()
        try:
            with torch._dynamo.config.patch(recompile_limit=MAX_SHAPES):
                self._compiled(*given)
        except Exception as error:  # no compiler, no Triton, no memory: each has its own error
            logging.getLogger("panfusion").warning("Going on without compiling: %s", str(error).partition("\n")[0])
            self._waiting, self._room = {}, 0
            return False
        self._ready.add(shape)
        return True
