"""The diffusers pipeline."""

import inspect
import os
from collections.abc import Callable
from typing import Any

import torch
from diffusers import (
    AutoencoderKL,
    AutoencoderTiny,
    ControlNetModel,
    DiffusionPipeline,
    ImagePipelineOutput,
    UNet2DConditionModel,
)
from diffusers.image_processor import VaeImageProcessor
from diffusers.schedulers import KarrasDiffusionSchedulers
from diffusers.utils.torch_utils import randn_tensor
from huggingface_hub import snapshot_download
from numpy.typing import ArrayLike
from torch import Tensor
from transformers import CLIPTextModel, PreTrainedTokenizerBase

from . import sphere
from .checkpoint import load_components
from .errors import PanFusionError
from .layout import condition
from .model.adapter import PanFusionAdapter
from .model.branch import pad_columns
from .model.denoiser import Denoiser
from .model.rig import Rig
from .prompts import encode_prompts

DECODE_PADDING = 8  # latent columns


class PanFusionPipeline(DiffusionPipeline):
    """Makes equirectangular panoramas from a prompt and, with a ControlNet, from a room's distance map.

    Args:
        unet: The frozen UNet that both branches run.
        adapter: The branches' LoRAs and projection attention. Without it, the UNet is the panorama branch alone.
        controlnet: The layout ControlNet.
        text_encoder: May be left out, with the tokenizer, when prompts are given as embeddings.
        default_steps, default_guidance: The model's own sampling, used where a call gives none.
    """

    _optional_components = ["text_encoder", "tokenizer", "adapter", "controlnet"]
    _callback_tensor_inputs = ["latents"]

    def __init__(
        self,
        vae: AutoencoderKL | AutoencoderTiny,
        unet: UNet2DConditionModel,
        scheduler: KarrasDiffusionSchedulers,
        text_encoder: CLIPTextModel | None = None,
        tokenizer: PreTrainedTokenizerBase | None = None,
        adapter: PanFusionAdapter | None = None,
        controlnet: ControlNetModel | None = None,
        default_steps: int = 50,
        default_guidance: float = 9.0,
    ) -> None:
        super().__init__()
        if unet.config.addition_embed_type is not None:
            raise PanFusionError("this UNet needs more conditioning than a prompt, as SDXL's does; use SD 1.5 or SD 2")
        self.register_modules(
            vae=vae,
            unet=unet,
            scheduler=scheduler,
            text_encoder=text_encoder,
            tokenizer=tokenizer,
            adapter=adapter,
            controlnet=controlnet,
        )
        self.register_to_config(default_steps=default_steps, default_guidance=default_guidance)
        self.vae_scale_factor = 2 ** (len(self.vae.config.block_out_channels) - 1)
        self.image_processor = VaeImageProcessor(vae_scale_factor=self.vae_scale_factor)
        self._geometry: dict[tuple[object, ...], list[Rig]] = {}
        self._interrupt = False

    @classmethod
    def from_single_file(
        cls,
        path: str | os.PathLike[str],
        base: str | os.PathLike[str],
        dtype: torch.dtype | None = None,
        torch_dtype: torch.dtype = torch.float32,
    ) -> "PanFusionPipeline":
        """Load a checkpoint in the authors' format. `base`, a folder or hub id, gives the configs and the tokenizer.

        As in diffusers, the type may be given under either name. The VAE stays in fp32.
        """
        return cls(**load_components(path, base, dtype or torch_dtype))

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], **kwargs: Any) -> Any:
        """As in diffusers, but fp32 unless told otherwise: transformers alone would keep a stored fp16."""
        if kwargs.get("dtype") is None and kwargs.get("torch_dtype") is None:
            kwargs["dtype"] = torch.float32
        return super().from_pretrained(os.fspath(pretrained_model_name_or_path), **kwargs)

    @classmethod
    def download(cls, pretrained_model_name: str, **kwargs: Any) -> Any:
        """diffusers refuses to download a component of a class that is not its own, such as the adapter."""
        names = ("revision", "cache_dir", "token", "force_download", "local_files_only")
        options = {name: kwargs[name] for name in names if name in kwargs}
        if cls.load_config(pretrained_model_name, **options).get("adapter", [None])[0] is None:
            return super().download(pretrained_model_name, **kwargs)
        return snapshot_download(pretrained_model_name, allow_patterns=["*.json", "*.txt", "*.safetensors"], **options)

    @property
    def interrupt(self) -> bool:
        return self._interrupt

    @property
    def num_timesteps(self) -> int:
        return len(self.scheduler.timesteps)

    def _size(self, height: int | None, width: int | None, latents: Tensor | None) -> tuple[int, int]:
        native = self.unet.config.sample_size if latents is None else latents.shape[-2]
        height = height or (width // 2 if width else native * self.vae_scale_factor)
        # The deepest feature map needs two rows, so that the wrap has columns to take.
        unit = self.vae_scale_factor * 2 ** (len(self.unet.down_blocks) - 1)
        if height % unit or height < 2 * unit or width not in (None, 2 * height):
            raise PanFusionError(
                f"the size must be 2:1, with a height that is a multiple of {unit} from {2 * unit} up, "
                f"not {width or 2 * height} x {height}"
            )
        return height, 2 * height

    def _rigs(self, height: int) -> list[Rig]:
        """The cameras after each quarter turn. Their geometry is kept until the size, device or type changes."""
        key = (height, self.unet.device, self.unet.dtype)
        if key not in self._geometry:
            self._geometry = {key: [Rig(sphere.cameras(turns)) for turns in range(4)]}
        return self._geometry[key]

    def _noise(self, batch: int, height: int, generator: Any, latents: Tensor | None) -> Tensor:
        rows = height // self.vae_scale_factor
        shape = (batch, self.unet.config.in_channels, rows, 2 * rows)
        if isinstance(generator, list) and len(generator) != batch:
            raise PanFusionError(f"got {len(generator)} generators for {batch} panoramas")
        if latents is None:
            return randn_tensor(shape, generator, self.unet.device, torch.float32)
        if latents.shape != shape:
            raise PanFusionError(f"latents must have the shape {shape}, not {tuple(latents.shape)}")
        return latents.to(self.unet.device, torch.float32)

    def decode(self, latents: Tensor) -> Tensor:
        """Panorama latents as seamless pictures in [-1, 1]."""
        padding = min(DECODE_PADDING, latents.shape[-1])
        padded = pad_columns(latents / self.vae.config.scaling_factor, padding).to(self.vae.dtype)
        crop = padding * self.vae_scale_factor
        return self.vae.decode(padded.contiguous(memory_format=torch.channels_last)).sample[..., crop:-crop].float()

    @torch.no_grad()
    def __call__(
        self,
        prompt: str | list[str] | None = None,
        negative_prompt: str | list[str] | None = None,
        layout: ArrayLike | Tensor | None = None,
        height: int | None = None,
        width: int | None = None,
        num_inference_steps: int | None = None,
        guidance_scale: float | None = None,
        num_images_per_prompt: int = 1,
        generator: torch.Generator | list[torch.Generator] | None = None,
        latents: Tensor | None = None,
        prompt_embeds: Tensor | None = None,
        negative_prompt_embeds: Tensor | None = None,
        output_type: str = "pil",
        return_dict: bool = True,
        callback_on_step_end: Callable[[Any, int, Tensor, dict[str, Tensor]], dict[str, Tensor] | None] | None = None,
        views: bool = True,
    ) -> ImagePipelineOutput | tuple[Any]:
        """Make panoramas. Arguments that diffusers' text-to-image pipelines have mean the same here.

        Args:
            layout: An H x 2H array of metres to the walls, floor and ceiling, of any size. Openings are 0 or infinity.
            latents: The panorama's starting noise. The views' noise is sampled from it.
            callback_on_step_end: Gets the panorama's `latents`, never rotated, and may return others.
            views: False runs the panorama branch alone.
        """
        height, width = self._size(height, width, latents)
        steps = self.config.default_steps if num_inference_steps is None else num_inference_steps
        guidance = self.config.default_guidance if guidance_scale is None else guidance_scale
        if steps < 1:
            raise PanFusionError(f"num_inference_steps must be at least 1, not {steps}")
        if layout is not None and self.controlnet is None:
            raise PanFusionError(
                "this model has no layout ControlNet, so give no layout (in Blender, set Room to None)"
            )
        device, dtype, guided = self.unet.device, self.unet.dtype, guidance > 1
        views = views and self.adapter is not None

        texts = [prompt if prompt_embeds is None else prompt_embeds]
        if guided:
            texts.insert(0, (negative_prompt or "") if negative_prompt_embeds is None else negative_prompt_embeds)
        text = encode_prompts(self.tokenizer, self.text_encoder, texts, device, dtype)
        text = text.repeat_interleave(num_images_per_prompt, 0)
        noise = self._noise(len(text) // len(texts), height, generator, latents)

        controlnet = None if layout is None else self.controlnet
        denoiser = Denoiser(self.unet, self.adapter, controlnet, views=views, guided=guided)
        rigs, layouts = self._rigs(height), []
        if layout is not None:
            distances = layout.float().cpu().numpy() if isinstance(layout, Tensor) else layout
            hint = torch.from_numpy(condition(distances, height)).to(device, dtype).expand(1, 3, -1, -1)
            layouts = [denoiser.embed_layout(hint.roll(turns * width // 4, -1)) for turns in range(4)]

        # The scheduler sees both branches as one sample, in a frame that never turns, so any solver's memory holds.
        parts = [noise, rigs[0].sample(noise, self.adapter.config.view_size)] if views else [noise]
        shapes, sizes = [part.shape for part in parts], [part.numel() // len(noise) for part in parts]

        def pack(parts: list[Tensor], batch: int = len(noise)) -> Tensor:
            return torch.cat([part.reshape(batch, 1, 1, -1) for part in parts], -1)

        def unpack(sample: Tensor) -> list[Tensor]:
            return [part.reshape(-1, *shape[1:]) for part, shape in zip(sample.split(sizes, -1), shapes, strict=True)]

        def predict(sample: Tensor, timestep: Tensor, turns: int) -> Tensor:
            pano, *rest = unpack(torch.cat([sample] * len(texts)).to(dtype))
            shift, timestep = turns * pano.shape[-1] // 4, timestep[None].to(device)
            pano = pano.roll(shift, -1)
            residuals = denoiser.control(pano, timestep, text, layouts[turns]) if layouts else None
            if views:
                pano, rest[0] = denoiser(pano, rest[0], rigs[turns], timestep, text, residuals)
            else:
                pano = denoiser.pano_alone(pano, timestep, text, residuals)
            halves = pack([pano.roll(-shift, -1), *rest], len(text)).float().chunk(len(texts))
            return halves[0].lerp(halves[1], guidance) if guided else halves[0]

        self.scheduler.set_timesteps(steps)
        extra = {"generator": generator} if "generator" in inspect.signature(self.scheduler.step).parameters else {}
        sample = pack(parts) * self.scheduler.init_noise_sigma
        self._interrupt = False
        for index, timestep in enumerate(self.progress_bar(self.scheduler.timesteps)):
            output = predict(self.scheduler.scale_model_input(sample, timestep), timestep, (index + 1) % 4)
            sample = self.scheduler.step(output, timestep, sample, **extra, return_dict=False)[0]
            if callback_on_step_end is not None:
                pano, *rest = unpack(sample)
                changes = callback_on_step_end(self, index, timestep, {"latents": pano}) or {}
                sample = pack([changes.get("latents", pano), *rest])
            if self.interrupt:
                break

        images = unpack(sample)[0]
        if output_type != "latent":
            images = self.decode(images)
            if not images.is_meta and not images.isfinite().all():
                raise PanFusionError(f"the model gave NaN in {dtype}; run it in bfloat16 or float32")
            images = self.image_processor.postprocess(images, output_type)
        return ImagePipelineOutput(images) if return_dict else (images,)
