"""Fits a pipeline into the memory that its device has free."""

import torch

from ..pipeline import PanFusionPipeline
from ..runtime.hardware import free_memory, weight_bytes
from ..runtime.placement import OFFLOADS, Offload


def memory_needs(pipe: PanFusionPipeline) -> dict[Offload, int]:
    """About how many bytes of the device's memory one panorama takes at the model's own size."""
    pixels = 2 * pipe.native_height**2
    # The feature maps of one half of guidance.
    features = pixels * pipe.unet.config.block_out_channels[0] * pipe.unet.dtype.itemsize
    branches = 0
    if pipe.adapter is not None:
        features *= 2
        branches = weight_bytes(pipe.unet) // 4  # their own attention weights, and the geometry
    decoding = pixels * pipe.vae.config.block_out_channels[0] * 40
    return {
        "none": weight_bytes(*pipe.components.values()) + branches + max(2 * features, decoding),
        "model": weight_bytes(pipe.unet, pipe.adapter, pipe.controlnet) + branches + features,
        "layer": max(features, decoding // 2),
    }


def choose_offload(pipe: PanFusionPipeline, free: int) -> Offload:
    """The fastest way that leaves a tenth of `free` bytes for the kernels' own use."""
    return next(
        (offload for offload, need in memory_needs(pipe).items() if need < 0.9 * free), "layer"
    )


def place(pipe: PanFusionPipeline, device: torch.device, offload: Offload | None = None) -> None:
    """Put a pipeline that is on the CPU where it runs: as `offload` says, or as the device's free
    memory allows.
    """
    if offload is None:
        offload = choose_offload(pipe, free_memory(device, weight_bytes(*pipe.components.values())))
    if offload == "none":
        pipe.remove_all_hooks()
        pipe.to(device)
        for model in filter(None, (pipe.unet, pipe.controlnet, pipe.vae)):
            # Otherwise each convolution would do it, each time.
            model.to(memory_format=torch.channels_last)
    elif offload == "model" or device.type == "cpu":
        pipe.enable_model_cpu_offload(device=device)
    else:
        pipe.enable_sequential_cpu_offload(device=device)


def offload_more(pipe: PanFusionPipeline) -> bool:
    """Go over to the next way of running that takes less memory. False says that there is none."""
    before = pipe.placement
    if before.offload != OFFLOADS[-1]:
        place(pipe, before.device, OFFLOADS[OFFLOADS.index(before.offload) + 1])
    return pipe.placement != before
