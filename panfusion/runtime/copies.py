"""Copies of a model that share its weights, so that a call can rearrange them and leave the
original alone.
"""

import copy
from typing import TypeVar

import torch
from torch import nn

from ..errors import PanFusionError

Model = TypeVar("Model", bound=nn.Module)


def _refuse_replaced_forward(module: nn.Module) -> None:
    """Such a `forward` is bound to the original module, so it would ignore every change to a copy."""
    own = vars(module).get("forward")
    is_wrapped = own is not None and getattr(own, "__func__", None) is not type(module).forward
    is_compiled = vars(module).get("_compiled_call_impl") is not None  # by `Module.compile`
    if is_wrapped or is_compiled:
        raise PanFusionError(
            f"this pipeline cannot run a {type(module).__name__} whose forward() is wrapped, as "
            "by group offloading, layerwise casting, a device map or torch.compile. Use the "
            "pipeline's enable_model_cpu_offload, enable_sequential_cpu_offload or enable_compile"
        )


def shallow_copy(module: Model) -> Model:
    """The same weights, attention processors and hooks, in a tree of new modules.

    `copy.deepcopy` would also copy the objects that a user's processors and hooks belong to.
    """
    _refuse_replaced_forward(module)
    copied = copy.copy(module)
    attributes = vars(copied)
    attributes.pop("forward", None)  # a hook that was removed leaves one behind
    for name, value in attributes.items():
        if type(value) is dict:  # such as the tables of its parameters and its children
            attributes[name] = value.copy()
    for name, child in module.named_children():
        copied.register_module(name, shallow_copy(child))
    return copied


def copy_to(model: Model, device: torch.device) -> Model:
    """A shallow copy with its weights on the device."""
    copied = shallow_copy(model)
    for module in copied.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            setattr(module, name, nn.Parameter(weight.to(device), requires_grad=False))
        for name, buffer in list(module.named_buffers(recurse=False)):
            setattr(module, name, buffer.to(device))
    return copied
