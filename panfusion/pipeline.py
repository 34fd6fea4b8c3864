"""The diffusers pipeline."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from diffusers import (
    AutoencoderKL,
    AutoencoderTiny,
    ControlNetModel,
    DiffusionPipeline,
    ImagePipelineOutput,
    UNet2DConditionModel,
)
from diffusers.image_processor import PipelineImageInput, VaeImageProcessor
from diffusers.schedulers import KarrasDiffusionSchedulers
from diffusers.utils.torch_utils import randn_tensor
from huggingface_hub import snapshot_download
from numpy.typing import ArrayLike
from torch import Tensor
from transformers import CLIPTextModel, CLIPTextModelWithProjection, PreTrainedTokenizerBase

from . import inputs, sphere
from .errors import BlankResultError, PanFusionError
from .graphs import Replayed
from .latents import Codec
from .memory import Placement
from .model.adapter import PanFusionAdapter
from .model.branch import layer
from .model.compiled import CompiledLayer
from .model.denoiser import Denoiser
from .model.rig import Rig
from .prompts import Text
from .quality import Quality, named
from .sampling import Packing, Predictor, denoise
from .weights import checkpoint, lora, single_file

Callback = Callable[[Any, int, Tensor, dict[str, Tensor]], dict[str, Tensor] | None]


class PanFusionPipeline(DiffusionPipeline):
    """Makes equirectangular panoramas from a prompt and, with a ControlNet, from a room's distance map.

    Args:
        unet: The frozen UNet that both branches run: SD 1.5's, SD 2's or SDXL's.
        adapter: The branches' LoRAs and projection attention. Without it, the UNet is the panorama branch alone.
        controlnet: Steers by the layout, which it takes in the `layout_encoding`: "distance" or "inverse_depth".
        text_encoder: May be left out, with the tokenizer, when prompts are given as embeddings.
        text_encoder_2, tokenizer_2, force_zeros_for_empty_prompt: As in SDXL.
        default_steps, default_guidance, default_height, default_negative_prompt, default_views: Used where a call
            gives none.
        default_shortcuts: False makes the "default" quality the same as "published".
        prompt_template: The model's trigger words, around "{prompt}".
        licence: The terms of the weights, which results record.
    """

    _optional_components = ["text_encoder", "tokenizer", "adapter", "controlnet", "text_encoder_2", "tokenizer_2"]
    _callback_tensor_inputs = ["latents", "denoised"]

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
        text_encoder_2: CLIPTextModelWithProjection | None = None,
        tokenizer_2: PreTrainedTokenizerBase | None = None,
        force_zeros_for_empty_prompt: bool = True,
        default_height: int | None = None,
        default_negative_prompt: str | None = None,
        prompt_template: str = "{prompt}",
        layout_encoding: str = "distance",
        licence: str | None = None,
        default_views: bool = True,
        default_shortcuts: bool = True,
    ) -> None:
        super().__init__()
        shape = unet.config
        if shape.addition_embed_type not in (None, "text_time") or shape.class_embed_type or shape.time_cond_proj_dim:
            raise PanFusionError("this UNet needs more than a prompt; use a plain SD 1.5, SD 2 or SDXL model")
        if shape.in_channels != vae.config.latent_channels:
            raise PanFusionError("this UNet is for inpainting or another task; use a text-to-image model")
        if shape.addition_embed_type and adapter is not None:
            raise PanFusionError("the second branch needs an SD 1.5 or SD 2 UNet, and this is SDXL's")
        self.register_modules(
            vae=vae,
            unet=unet,
            scheduler=scheduler,
            text_encoder=text_encoder,
            tokenizer=tokenizer,
            adapter=adapter,
            controlnet=controlnet,
            text_encoder_2=text_encoder_2,
            tokenizer_2=tokenizer_2,
        )
        self.register_to_config(
            default_steps=default_steps,
            default_guidance=default_guidance,
            force_zeros_for_empty_prompt=force_zeros_for_empty_prompt,
            default_height=default_height,
            default_negative_prompt=default_negative_prompt,
            prompt_template=prompt_template,
            layout_encoding=layout_encoding,
            licence=licence,
            default_views=default_views,
            default_shortcuts=default_shortcuts,
        )
        self.vae_scale_factor = 2 ** (len(self.vae.config.block_out_channels) - 1)
        self.image_processor = VaeImageProcessor(vae_scale_factor=self.vae_scale_factor)
        self.mask_processor = VaeImageProcessor(do_normalize=False, do_convert_grayscale=True)
        self._geometry: dict[tuple[object, ...], list[Rig]] = {}
        self._offloaded: Placement | None = None
        self._compiled: CompiledLayer | None = None
        self._graphs = False
        self._interrupt, self._num_timesteps = False, 0

    @classmethod
    def from_single_file(
        cls,
        path: str | os.PathLike[str],
        base: str | os.PathLike[str],
        dtype: torch.dtype | None = None,
        torch_dtype: torch.dtype = torch.float32,
    ) -> "PanFusionPipeline":
        """Load the authors' checkpoint, or a whole Stable Diffusion model in one .safetensors file.

        `base`, a folder or hub id, gives the configs and the tokenizer. As in diffusers, the type may be given under
        either name. The VAE stays in fp32.
        """
        reader = single_file if Path(path).suffix.lower() == ".safetensors" else checkpoint
        return cls(**reader.load_components(Path(path), os.fspath(base), dtype or torch_dtype))

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: str | os.PathLike[str], **kwargs: Any) -> Any:
        """As in diffusers, but fp32 unless told otherwise: transformers alone would keep a stored fp16.

        A `controlnet` that is passed in is taken to be a public depth ControlNet, unless `layout_encoding` is given.
        """
        if kwargs.get("controlnet") is not None:
            kwargs.setdefault("layout_encoding", "inverse_depth")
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

    def merge_lora(self, path: str | os.PathLike[str], scale: float = 1.0) -> None:
        """Add a LoRA file, in diffusers' or kohya's format, to the UNet's and the text encoders' weights for good."""
        lora.merge(self, Path(path), scale)

    def enable_model_cpu_offload(self, gpu_id: int | None = None, device: torch.device | str = "cuda") -> None:
        """Keep the weights in the computer's memory, bring each model over while it runs, and work in chunks."""
        super().to("cpu")
        self._offloaded = Placement(torch.device(device if gpu_id is None else f"{device}:{gpu_id}"), "model")

    def enable_sequential_cpu_offload(self, gpu_id: int | None = None, device: torch.device | str = "cuda") -> None:
        """The same a layer at a time, which takes the least memory and the most time."""
        self.enable_model_cpu_offload(gpu_id, device)
        self._offloaded = Placement(self.placement.device, "layer")

    def enable_compile(self, backend: Any = "inductor") -> None:
        """Note the shapes that calls use, for `compile_next`. A call itself never compiles."""
        self._compiled = CompiledLayer(backend)

    def compile_next(self) -> bool:
        """Compile a layer that a call has used, for the calls to come. False says that there is no more to do."""
        return self._compiled is not None and self._compiled.compile_next()

    def enable_cuda_graphs(self) -> None:
        """Replay repeated steps as CUDA graphs, where nothing is offloaded. This has not yet run on a GPU."""
        self._graphs = True

    def remove_all_hooks(self) -> None:
        """End offloading. The weights stay where they are."""
        self._offloaded = None

    @property
    def placement(self) -> Placement:
        return self._offloaded or Placement(self.unet.device)

    @property
    def interrupt(self) -> bool:
        return self._interrupt

    @property
    def num_timesteps(self) -> int:
        return self._num_timesteps

    @property
    def native_height(self) -> int:
        return self.config.default_height or self.unet.config.sample_size * self.vae_scale_factor

    @property
    def size_unit(self) -> int:
        """A picture's sides are multiples of this."""
        return self.vae_scale_factor * 2 ** (len(self.unet.down_blocks) - 1)

    @property
    def encoders(self) -> list[tuple[Any, Any]]:
        pairs = (self.tokenizer, self.text_encoder), (self.tokenizer_2, self.text_encoder_2)
        return [(tokenizer, model) for tokenizer, model in pairs if tokenizer is not None and model is not None]

    def _quality(self, quality: str | Quality) -> Quality:
        return named("published" if quality == "default" and not self.config.default_shortcuts else quality)

    def plan(self, quality: str | Quality, steps: int | None = None, views: bool | None = None) -> tuple[int, bool]:
        """The steps that a call takes, and whether it runs the view branch."""
        quality, own = self._quality(quality), self.config.default_steps
        views = self.config.default_views and quality.views > 0 if views is None else views
        return min(own, quality.steps or own) if steps is None else steps, views and self.adapter is not None

    def _rigs(self, height: int) -> list[Rig]:
        """The cameras after each quarter turn. Their geometry is kept until the size, device or type changes."""
        key = (height, self.placement.device, self.unet.dtype)
        if key not in self._geometry:
            self._geometry = {key: [Rig(sphere.cameras(turns)) for turns in range(4)]}
        return self._geometry[key]

    @torch.no_grad()
    def decode(self, latents: Tensor, wrap: bool = True) -> Tensor:
        """Panorama latents as seamless pictures in [-1, 1]."""
        return Codec(self.vae, self.placement, wrap=wrap).decode(latents)

    @torch.no_grad()
    def round_trip(self, image: PipelineImageInput) -> np.ndarray:
        """Panoramas in [0, 1] as the VAE alone would change them."""
        codec = Codec(self.vae, self.placement, wrap=True)
        return self.image_processor.postprocess(
            codec.decode(codec.encode(self.image_processor.preprocess(image))), "np"
        )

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
        callback_on_step_end: Callback | None = None,
        views: bool | None = None,
        *,
        quality: str | Quality = "published",
        layout_strength: float = 1.0,
        image: PipelineImageInput | None = None,
        mask_image: PipelineImageInput | None = None,
        strength: float = 0.6,
        shared_noise: bool = True,
        wrap: bool = True,
        tile: int | None = None,
        pooled_prompt_embeds: Tensor | None = None,
        negative_pooled_prompt_embeds: Tensor | None = None,
    ) -> ImagePipelineOutput | tuple[Any]:
        """Make panoramas. Arguments that diffusers' Stable Diffusion pipelines have mean the same here.

        Args:
            layout: An H x 2H array of metres to the walls, floor and ceiling, of any size. Openings are 0 or infinity.
            quality: "published" is the model's own sampling. "default" and "draft" take shortcuts.
            layout_strength: How firmly the layout steers, as a multiple of the usual for this ControlNet.
            latents: The panorama's starting noise. The views' noise is sampled from it.
            callback_on_step_end: Gets the panorama's `latents`, never rotated, and may return others. It also gets
                `denoised`, the latents that the network now expects at the end.
            views: False runs the panorama branch alone.
            shared_noise: False gives the views noise of their own, as in the paper's ablation.
            wrap: False paints a flat picture of any shape, with no wrapping, rotation or trigger words.
            tile: Paint the panorama as flat tiles of this many pixels, to add detail to a large `image`.
        """
        height, width = inputs.size(self, height, width, latents, wrap)
        quality = self._quality(quality)
        steps, views = self.plan(quality, num_inference_steps, views)
        guidance = self.config.default_guidance if guidance_scale is None else guidance_scale
        if steps < 1:
            raise PanFusionError(f"num_inference_steps must be at least 1, not {steps}")
        if layout is not None and self.controlnet is None:
            raise PanFusionError("this pipeline has no layout ControlNet: load the model with panfusion.models.load")
        if layout is not None and (tile or width != 2 * height):
            raise PanFusionError("a layout needs a whole 2:1 picture, without tiles")
        if mask_image is not None and image is None:
            raise PanFusionError("mask_image needs an image")
        placement, guided, whole = self.placement, guidance > 1, wrap and tile is None
        views = views and whole

        given = (negative_prompt_embeds, negative_pooled_prompt_embeds), (prompt_embeds, pooled_prompt_embeds)
        embeds = [None if tokens is None else Text(tokens, pooled) for tokens, pooled in given]
        text = inputs.text(
            self, prompt, negative_prompt, embeds, guided, self.config.prompt_template if whole else "{prompt}"
        )
        text = text.map(lambda x: x.repeat_interleave(num_images_per_prompt, 0))
        noise = inputs.noise(self, len(text.tokens) // (1 + guided), height, width, generator, latents)
        rigs = self._rigs(height) if views else []
        parts = [noise, rigs[0].sample(noise, self.adapter.config.view_size)] if views else [noise]
        if views and not shared_noise:
            own = randn_tensor((len(noise), parts[1].numel() // len(noise)), generator, noise.device, noise.dtype)
            parts[1] = own.view_as(parts[1])
        packing = Packing([part.shape for part in parts])
        start = None if image is None else inputs.start(self, image, mask_image, strength, packing, rigs, wrap)

        denoiser = Denoiser(
            self.unet,
            self.adapter,
            None if layout is None else self.controlnet,
            pano=whole,
            views=views or not whole,
            text=None if placement.chunked else text.tokens,
            placement=placement,
            layer=layer if self._compiled is None or placement.chunked else self._compiled,
        )
        steering = None if layout is None else inputs.steering(self, denoiser, layout, layout_strength, height)
        factor, tile = self.vae_scale_factor, tile and tile // self.vae_scale_factor
        predict: Any = Predictor(
            denoiser, packing, text, guidance, quality, factor, wrap, placement.chunked, rigs, steering, tile
        )
        if self._graphs and Replayed.suits(predict):
            predict = Replayed(predict)

        self._interrupt = False
        with self.progress_bar(total=steps) as bar:
            solver = quality.solver(self.scheduler, fewer=steps < self.config.default_steps)
            for step in denoise(predict, solver, packing.pack(parts), steps, generator, start):
                self._num_timesteps = bar.total = step.count
                bar.update()
                images, *rest = packing.unpack(step.sample)
                if callback_on_step_end is not None:
                    tensors = {"latents": images, "denoised": packing.unpack(step.denoised)[0]}
                    changes = callback_on_step_end(self, step.index, step.timestep, tensors) or {}
                    images = changes.get("latents", images)
                    step.sample = packing.pack([images, *rest])
                if self.interrupt:
                    break
        del denoiser, predict  # their weights make way for the VAE

        if output_type != "latent":
            images = self.decode(images, wrap)
            if not images.is_meta and not images.isfinite().all():
                raise BlankResultError(f"the model gave NaN in {self.unet.dtype}")
            images = self.image_processor.postprocess(images, output_type)
        return ImagePipelineOutput(images) if return_dict else (images,)
