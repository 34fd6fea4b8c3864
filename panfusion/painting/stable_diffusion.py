"""The painter for SD 1.5, SD 2, SDXL, PanFusion and the starter: all that `PanFusionPipeline` runs."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from diffusers import ImagePipelineOutput

from ..errors import BlankResultError, PanFusionError
from ..loaders.faults import check_safetensors
from ..models import loading, placing
from ..models.store import Installed, ModelSpec
from ..pipeline import PanFusionPipeline
from ..runtime import hardware
from ..runtime.monitor import Monitor, Stage
from ..sampling.codec import Codec
from ..sampling.preview import Previewer
from .interface import Credit, NativeSize, Original, Painter, PaintOptions, Room, Settings

BLANK = 2.5 / 255  # a picture with less contrast than this shows nothing
PREVIEW_INTERVAL = 0.25  # seconds
LORA_LICENCE = "modelspec.license"  # the key in the Stability AI Model Metadata Standard


class StableDiffusionPainter(Painter):
    def __init__(self, installed: Installed, spec: ModelSpec) -> None:
        self._installed = installed
        self._spec = spec
        self._device = hardware.choose_device(spec.device)
        self._pipe: PanFusionPipeline | None = None
        self._previewer: Previewer | None = None
        self._credits: list[Credit] = []
        self._room_credits: list[Credit] = []
        self._is_placed = False
        self._has_fallen_back = False

    @property
    def pipe(self) -> PanFusionPipeline:
        assert self._pipe is not None, "prepare comes first"
        return self._pipe

    def _load(self) -> None:
        self._pipe = self._previewer = None
        hardware.release_memory()
        loading.quiet_libraries()
        loras = self._installed.loras + self._spec.loras
        pipe = loading.read(self._installed.model_copy(update={"loras": loras}), self._device)
        pipe.set_progress_bar_config(disable=True)
        if self._spec.compile:
            pipe.enable_compile()
        self._credits = [Credit(pipe.config.licence, self._installed.model.name)]
        for lora in loras:
            licence = check_safetensors(lora.path).metadata.get(LORA_LICENCE)
            # The model's licence speaks for those that are a part of it.
            if licence or lora in self._spec.loras:
                self._credits.append(Credit(licence))
        self._room_credits = []
        self._is_placed = False
        self._has_fallen_back = False
        self._pipe = pipe

    def _place(self) -> None:
        try:
            placing.place(self.pipe, self._device)
        except RuntimeError as error:  # another program took the memory meanwhile
            if not hardware.is_out_of_memory(error):
                raise
            placing.place(self.pipe, self._device, "model")
        self._is_placed = True

    def prepare(self, monitor: Monitor, *, with_room: bool = False) -> None:
        # A setting that one job fell back to must not slow the next, nor change its picture.
        if self._pipe is None or self._has_fallen_back:
            monitor.progress(Stage.LOADING)
            self._load()
        if with_room and self.pipe.controlnet is None:
            self._room_credits = [Credit(loading.add_depth(self.pipe, monitor).licence)]
            self._is_placed = False
        if not self._is_placed:
            self._place()

    def native_size(self) -> NativeSize:
        pipe = self.pipe
        view = (
            pipe.native_height
            if pipe.adapter is None
            else pipe.adapter.config.view_size * pipe.vae_scale_factor
        )
        return NativeSize(
            width=2 * pipe.native_height,
            view=view,
            multiple=2 * pipe.size_unit,
            latent_pixel=pipe.vae_scale_factor,
        )

    def settings(self, options: PaintOptions) -> Settings:
        plan = self.pipe.plan(options.quality, options.steps, options.views)
        usual_guidance = self.pipe.config.default_guidance if options.prompt else 1
        return Settings(
            steps=plan.steps,
            guidance=usual_guidance if options.guidance is None else options.guidance,
            views=plan.views,
            dtype=str(self.pipe.unet.dtype).removeprefix("torch."),
            offload=self.pipe.placement.offload,
        )

    def credits(self, *, with_room: bool) -> list[Credit]:
        return self._credits + (self._room_credits if with_room else [])

    def use_pause(self) -> bool:
        return self._pipe is not None and self._pipe.compile_next()

    def paint(
        self, options: PaintOptions, monitor: Monitor, room: Room | None = None
    ) -> np.ndarray:
        return self._run(self.pipe, options, monitor, Stage.GENERATING, room)[0]

    def repaint(
        self,
        original: Original,
        options: PaintOptions,
        monitor: Monitor,
        stage: Stage,
        room: Room | None = None,
    ) -> np.ndarray:
        if original.strength == 0:
            return self._with_retries(
                partial(self._round_trip, original), monitor, allow_blank=True
            )
        count, height, width, _ = original.pictures.shape
        call = partial(
            self.pipe,
            image=original.pictures,
            mask_image=original.masks,
            strength=original.strength,
            num_images_per_prompt=count,
            height=height,
            width=width,
            wrap=original.are_panoramas,
        )
        return self._run(call, options, monitor, stage, room)

    def refine(
        self, panorama: np.ndarray, strength: float, options: PaintOptions, monitor: Monitor
    ) -> np.ndarray:
        call = partial(
            self.pipe,
            image=panorama[None],
            strength=strength,
            width=panorama.shape[1],
            tile=self.pipe.native_height,
        )
        return self._run(call, options, monitor, Stage.ADDING_DETAIL, room=None)[0]

    @torch.no_grad()
    def _round_trip(self, original: Original) -> np.ndarray:
        codec = Codec(self.pipe.vae, self.pipe.placement, wrap=original.are_panoramas)
        latents = codec.encode(self.pipe.image_processor.preprocess(original.pictures))
        return self.pipe.image_processor.postprocess(codec.decode(latents), "np")

    def _run(
        self,
        call: Callable[..., ImagePipelineOutput],
        options: PaintOptions,
        monitor: Monitor,
        stage: Stage,
        room: Room | None,
    ) -> np.ndarray:
        """`call` is the pipeline, with whatever arguments are particular to the stage."""
        settings = self.settings(options)
        is_main_picture = stage is Stage.GENERATING  # any other may be of a plain wall or ceiling
        shows_previews = is_main_picture and monitor.wants_previews
        next_preview = 0.0

        def report(
            pipe: PanFusionPipeline, step: int, _: torch.Tensor, tensors: dict[str, torch.Tensor]
        ) -> None:
            nonlocal next_preview
            monitor.progress(stage, step + 1, pipe.num_timesteps)
            if shows_previews and self._previewer and time.monotonic() >= next_preview:
                monitor.preview(self._previewer.picture(tensors["denoised"], pipe.placement))
                next_preview = time.monotonic() + PREVIEW_INTERVAL

        def attempt() -> np.ndarray:
            if shows_previews and self._previewer is None:  # before the denoiser takes the memory
                self._previewer = Previewer(self.pipe.vae, self.pipe.placement)
            monitor.progress(stage, 0, settings.steps)
            return call(
                options.prompt,
                negative_prompt=options.negative_prompt or None,
                layout=None if room is None else room.distances,
                layout_strength=1 if room is None else room.strength,
                num_inference_steps=settings.steps,
                guidance_scale=settings.guidance,
                views=settings.views,
                quality=options.quality,
                shared_noise=options.shared_noise,
                generator=torch.Generator().manual_seed(options.seed),
                callback_on_step_end=report,
                output_type="np",
            ).images

        return self._with_retries(
            attempt, monitor, allow_blank=options.allow_blank or not is_main_picture
        )

    def _with_retries(
        self, attempt: Callable[[], np.ndarray], monitor: Monitor, *, allow_blank: bool
    ) -> np.ndarray:
        """A blank picture is tried again in fp32, and a lack of memory with more offloading."""
        fall_back: Callable[[Monitor], None]
        while True:
            try:
                pictures = attempt()
                if not allow_blank and np.ptp(pictures, axis=(0, 1, 2)).max() < BLANK:
                    raise BlankResultError("the model gave a blank picture")
                return pictures
            except BlankResultError as error:
                fall_back = partial(self._fall_back_to_fp32, str(error))
            except (RuntimeError, MemoryError) as error:
                if not hardware.is_out_of_memory(error):
                    raise
                fall_back = self._offload_more
            self._has_fallen_back = True
            hardware.release_memory()  # out here, where no traceback holds on to the failed attempt
            fall_back(monitor)

    def _fall_back_to_fp32(self, cause: str, monitor: Monitor) -> None:
        if self.pipe.unet.dtype == torch.float32:
            raise BlankResultError(f"{cause}; try another seed, a lower guidance or a weaker LoRA")
        placing.place(self.pipe, self._device, "model")
        self.pipe.to(torch.float32)
        placing.place(self.pipe, self._device)
        monitor.say("The result was blank; trying again in fp32.")

    def _offload_more(self, monitor: Monitor) -> None:
        if not placing.offload_more(self.pipe):
            raise PanFusionError(
                f"the {self._device.type} device ran out of memory, even with offloading; "
                "close other programs, or use a smaller model or size"
            )
        monitor.say("Out of memory; trying with less.")
