"""Holds one model at a time, and tries again at a safer setting when it fails."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch

from panfusion import hardware
from panfusion.errors import BlankResultError, PanFusionError
from panfusion.models import choice, install
from panfusion.models.store import Installed, Lora
from panfusion.monitor import Monitor

from .provenance import NOT_STATED, Provenance, licence_of_lora
from .startup import importing

BLANK = 2.5 / 255  # a picture with less contrast than this shows nothing


@cache
def loader() -> Any:
    """Imported at the first need: diffusers takes seconds, and enhancing a picture does without it."""
    with importing():
        import diffusers
        import transformers

        from panfusion.models import loading
    for library in (diffusers, transformers):
        library.logging.set_verbosity_error()
        library.logging.disable_progress_bar()
    return loading


class Engine:
    def __init__(self, device: str = "auto", loras: tuple[Lora, ...] = (), compiles: bool = False) -> None:
        self.device, self.loras, self._compiles = hardware.choose_device(device), loras, compiles
        self.machine = hardware.describe(self.device)
        self.installed: Installed | None = None
        self.pipe: Any = None
        self._depth_licence: str | None = None  # of the ControlNet that was added to the model, if any
        self._lora_licences: dict[Lora, str | None] = {}
        self._has_fallen_back = False

    def unload(self) -> None:
        self.installed = self.pipe = None
        self._depth_licence = None
        self._has_fallen_back = False
        hardware.release_memory()

    def use(self, name: str | None, monitor: Monitor, *, layout: bool = False) -> None:
        """Have this model, or else the default one, ready."""
        wanted = choice.find(name) if name else choice.default(self.machine)
        if not name and choice.described(wanted).name == "starter" and self.pipe is None:
            monitor.say("Using the small starter model. For photographic ones, see 'panfusion models'.")
        installed = install.ensure(wanted, monitor)
        installed = installed.model_copy(update={"loras": installed.loras + self.loras})
        # A setting that one job fell back to must not slow the next, nor change its picture.
        changed = installed != self.installed or self._has_fallen_back
        if changed:
            monitor.progress("Loading")
            self.unload()
            self.pipe = loader().read(installed, self.device)
            self._lora_licences = {lora: licence_of_lora(lora.path) for lora in installed.loras}
            self.pipe.set_progress_bar_config(disable=True)
            if self._compiles:
                self.pipe.enable_compile()
        if layout and self.pipe.controlnet is None:
            self._depth_licence = loader().add_depth(self.pipe, monitor).licence or NOT_STATED
            changed = True
        if changed:
            try:
                loader().place(self.pipe, self.device)
            except RuntimeError as error:  # another program took the memory meanwhile
                if not hardware.is_out_of_memory(error):
                    raise
                loader().place(self.pipe, self.device, "model")
            self.installed = installed

    def credit(self, provenance: Provenance, *, layout: bool) -> None:
        """Add the model in use, with its LoRAs and, if it was given a layout, its ControlNet."""
        assert self.installed is not None
        provenance.add(self.pipe.config.licence, self.installed.model.name)
        for lora, licence in self._lora_licences.items():
            if licence or lora in self.loras:  # the model's licence speaks for those that are a part of it
                provenance.add(licence)
        if layout and self._depth_licence is not None:
            provenance.add(self._depth_licence)

    def _to_fp32(self) -> bool:
        if self.pipe.unet.dtype == torch.float32:
            return False
        loader().place(self.pipe, self.device, "model")
        self.pipe.to(torch.float32)
        loader().place(self.pipe, self.device)
        return True

    def paint(self, call: Callable[[Any], np.ndarray], monitor: Monitor, *, may_be_blank: bool = False) -> np.ndarray:
        """`call(pipeline)`, which gives pictures in [0, 1] and must start from its seed each time."""
        while True:
            try:
                pictures = call(self.pipe)
                if not may_be_blank and np.ptp(pictures, axis=(0, 1, 2)).max() < BLANK:
                    raise BlankResultError("the model gave a blank picture")
                return pictures
            except BlankResultError as error:
                blank = str(error)
            except (RuntimeError, MemoryError) as error:
                if not hardware.is_out_of_memory(error):
                    raise
                blank = ""
            self._has_fallen_back = True
            hardware.release_memory()  # out here, where no traceback holds on to the failed attempt
            if blank and not self._to_fp32():
                raise BlankResultError(f"{blank}; try another seed, a lower guidance or a weaker LoRA")
            if not blank and not loader().economise(self.pipe):
                raise PanFusionError(
                    f"the {self.device.type} device ran out of memory, even with offloading; "
                    "close other programs, or use a smaller model or size"
                )
            monitor.say("The result was blank; trying again in fp32." if blank else "Out of memory; trying with less.")
