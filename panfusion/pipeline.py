"""The diffusers pipeline."""

import os
from functools import partial
from pathlib import Path
from typing import NoReturn

import torch
from diffusers import (
    AutoencoderKL,
    AutoencoderTiny,
    ControlNetModel,
    DiffusionPipeline,
    ImagePipelineOutput,
    StableDiffusionMixin,
    UNet2DConditionModel,
)
from diffusers.image_processor import PipelineImageInput, VaeImageProcessor
from diffusers.loaders import StableDiffusionXLLoraLoaderMixin
from diffusers.schedulers import KarrasDiffusionSchedulers
from huggingface_hub import snapshot_download
from numpy.typing import ArrayLike
from torch import Tensor
from transformers import CLIPTextModel, CLIPTextModelWithProjection, PreTrainedTokenizerBase

from .errors import BlankResultError, PanFusionError
from .imaging.layout import ENCODINGS
from .loaders import checkpoint, lora, single_file

# diffusers loads it only from a module that is imported already.
from .model.adapter import PanFusionAdapter
from .network.architectures import architecture_of
from .network.rig import RigCache
from .quality import Quality, find_quality
from .runtime.placement import Offload, Placement
from .sampling.callbacks import TENSOR_INPUTS, Callback, StepCallback
from .sampling.codec import Codec, scale_factor_of
from .sampling.loop import Generators, denoise
from .sampling.prompts import PromptEncoder, as_prompts, guided_batch
from .sampling.sampler import Canvas, Layout, Sampler
from .sampling.schedule import CallPlan, choose_scheduler, plan_call
from .speedups import Speedups
from .speedups.compiled import CompileBackend, CompiledLayer


class PanFusionPipeline(DiffusionPipeline, StableDiffusionMixin, StableDiffusionXLLoraLoaderMixin):
    """Makes equirectangular panoramas from a prompt and, with a ControlNet, from a room's distance
    map.

    Args:
        unet: The frozen UNet that both branches run: SD 1.5's, SD 2's or SDXL's.
        adapter: The branches' LoRAs and projection attention. Without it, the UNet is the panorama
            branch alone.
        controlnet: Steers by the layout, which it takes in the `layout_encoding`: "distance" or
            "inverse_depth".
        text_encoder: May be left out, with the tokenizer, when prompts are given as embeddings.
        text_encoder_2, tokenizer_2, force_zeros_for_empty_prompt: As in SDXL.
        default_steps, default_guidance, default_height, default_negative_prompt, default_views:
            Used where a call gives none.
        default_shortcuts: False makes the "default" quality the same as "published".
        prompt_template: The model's trigger words, around "{prompt}".
        licence: The terms of the weights, which results record.
    """

    _optional_components = [
        "text_encoder",
        "tokenizer",
        "adapter",
        "controlnet",
        "text_encoder_2",
        "tokenizer_2",
    ]
    _callback_tensor_inputs = TENSOR_INPUTS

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
        self.architecture = architecture_of(unet.config)
        if unet.config.in_channels != vae.config.latent_channels:
            raise PanFusionError(
                "this UNet is for inpainting or another task; use a text-to-image model"
            )
        if adapter is not None and not self.architecture.supports_views:
            raise PanFusionError(
                "the second branch needs an SD 1.5 or SD 2 UNet, and this is SDXL's"
            )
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
        self.vae_scale_factor = scale_factor_of(vae)
        self.image_processor = VaeImageProcessor(vae_scale_factor=self.vae_scale_factor)
        self._rigs = RigCache()
        self._speedups = Speedups()
        self._offloaded: Placement | None = None
        self._interrupt = False
        self._num_timesteps = 0

    @classmethod
    def from_single_file(
        cls,
        path: str | os.PathLike[str],
        base: str | os.PathLike[str],
        dtype: torch.dtype | None = None,
        torch_dtype: torch.dtype = torch.float32,
    ) -> "PanFusionPipeline":
        """Load the authors' checkpoint, or a whole Stable Diffusion model in one .safetensors file.

        `base`, a folder or hub id, gives the configs and the tokenizer. As in diffusers, the type
        may be given under either name. The VAE stays in fp32.
        """
        reader = single_file if Path(path).suffix.lower() == ".safetensors" else checkpoint
        return cls(**reader.load_components(Path(path), os.fspath(base), dtype or torch_dtype))

    @classmethod
    def from_pretrained(
        cls, pretrained_model_name_or_path: str | os.PathLike[str], **kwargs: object
    ) -> "PanFusionPipeline":
        """As in diffusers, but fp32 unless told otherwise: transformers alone would keep a stored
        fp16.

        A `controlnet` that is passed in is taken to be a public depth ControlNet, unless
        `layout_encoding` is given.
        """
        if kwargs.get("controlnet") is not None:
            kwargs.setdefault("layout_encoding", "inverse_depth")
        if kwargs.get("dtype") is None and kwargs.get("torch_dtype") is None:
            kwargs["dtype"] = torch.float32
        return super().from_pretrained(os.fspath(pretrained_model_name_or_path), **kwargs)

    @classmethod
    def download(cls, pretrained_model_name: str, **kwargs: object) -> str | os.PathLike[str]:
        """diffusers refuses to download a component of a class that is not its own, such as the
        adapter.
        """
        names = ("revision", "cache_dir", "token", "force_download", "local_files_only")
        options = {name: kwargs[name] for name in names if name in kwargs}
        adapter_module, _ = cls.load_config(pretrained_model_name, **options).get(
            "adapter", (None, None)
        )
        if adapter_module is None:
            return super().download(pretrained_model_name, **kwargs)
        options["allow_patterns"] = ["*.json", "*.txt", "*.safetensors"]
        return snapshot_download(pretrained_model_name, **options)  # type: ignore[call-overload]

    def load_lora_weights(
        self,
        pretrained_model_name_or_path_or_dict: str | os.PathLike[str] | dict[str, Tensor],
        adapter_name: str | None = None,
        **kwargs: object,
    ) -> None:
        """As in diffusers. The LoRA acts on both branches."""
        loader = self.architecture.lora_loader
        loader.load_lora_weights(
            self, pretrained_model_name_or_path_or_dict, adapter_name, **kwargs
        )

    def merge_lora(self, path: str | os.PathLike[str], scale: float = 1.0) -> None:
        """Add a LoRA file, in diffusers' or kohya's format, to the UNet's and the text encoders'
        weights for good.
        """
        lora.merge(self, Path(path), scale)

    def _offload(self, offload: Offload, gpu_id: int | None, device: torch.device | str) -> None:
        super().to("cpu")
        self._offloaded = Placement(
            torch.device(device if gpu_id is None else f"{device}:{gpu_id}"), offload
        )

    def enable_model_cpu_offload(
        self, gpu_id: int | None = None, device: torch.device | str = "cuda"
    ) -> None:
        """Keep the weights in the computer's memory, bring each model over while it runs, and work
        in chunks.
        """
        self._offload("model", gpu_id, device)

    def enable_sequential_cpu_offload(
        self, gpu_id: int | None = None, device: torch.device | str = "cuda"
    ) -> None:
        """The same a layer at a time, which takes the least memory and the most time."""
        self._offload("layer", gpu_id, device)

    def enable_group_offload(self, *args: object, **kwargs: object) -> NoReturn:
        raise PanFusionError("group offloading is not supported; use enable_sequential_cpu_offload")

    def enable_compile(self, backend: CompileBackend = "inductor") -> None:
        """Note the shapes that calls use, for `compile_next`. A call itself never compiles."""
        self._speedups.compiled_layer = CompiledLayer(backend)

    def compile_next(self) -> bool:
        """Compile a layer that a call has used, for the calls to come.

        False says that there is no more to do.
        """
        layer = self._speedups.compiled_layer
        return layer is not None and layer.compile_next()

    def enable_cuda_graphs(self) -> None:
        """Replay repeated steps as CUDA graphs, where nothing is offloaded.

        This has not yet run on a GPU.
        """
        self._speedups.cuda_graphs = True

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

    def plan(
        self, quality: str | Quality, steps: int | None = None, views: bool | None = None
    ) -> CallPlan:
        """What a call with these arguments does, once the model's defaults are filled in."""
        if quality == "default" and not self.config.default_shortcuts:
            quality = "published"
        if self.adapter is None or (views is None and not self.config.default_views):
            views = False
        return plan_call(find_quality(quality), self.config.default_steps, steps, views)

    def prompt_encoder(self, *, trigger_words: bool = True) -> PromptEncoder:
        pairs = (self.tokenizer, self.text_encoder), (self.tokenizer_2, self.text_encoder_2)
        present = [
            (tokenizer, model) for tokenizer, model in pairs if None not in (tokenizer, model)
        ]
        negative = self.config.default_negative_prompt
        if negative is None:
            negative = self.architecture.empty_negative_prompt(
                self.config.force_zeros_for_empty_prompt
            )
        return PromptEncoder(
            architecture=self.architecture,
            tokenizers=[tokenizer for tokenizer, _ in present],
            encoders=[model for _, model in present],
            placement=self.placement,
            dtype=self.unet.dtype,
            template=self.config.prompt_template if trigger_words else "{prompt}",
            usual_negative=negative,
        )

    def encode_prompt(
        self,
        prompt: str | list[str] | None,
        device: torch.device | str | None = None,
        num_images_per_prompt: int = 1,
        do_classifier_free_guidance: bool = True,
        negative_prompt: str | list[str] | None = None,
        *,
        clip_skip: int | None = None,
    ) -> tuple[Tensor | None, ...]:
        """The embeddings that a call with this prompt would use, so with the model's trigger words.

        As in diffusers, it returns `prompt_embeds` and `negative_prompt_embeds`, and for SDXL their
        pooled forms too.
        """
        positive, negative = self.prompt_encoder().for_call(
            as_prompts(prompt),
            as_prompts(negative_prompt),
            guided=do_classifier_free_guidance,
            copies=num_images_per_prompt,
            clip_skip=clip_skip,
        )
        tensors = [positive.tokens, None if negative is None else negative.tokens]
        if self.architecture.has_pooled_embeddings:
            tensors += [positive.pooled, None if negative is None else negative.pooled]
        return tuple(None if tensor is None else tensor.to(device) for tensor in tensors)

    @torch.no_grad()
    def decode(self, latents: Tensor, wrap: bool = True) -> Tensor:
        """Panorama latents as seamless pictures in [-1, 1]."""
        return Codec(self.vae, self.placement, wrap=wrap).decode(latents)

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
        generator: Generators = None,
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
        clip_skip: int | None = None,
        callback_on_step_end_tensor_inputs: list[str] | None = None,
    ) -> ImagePipelineOutput | tuple[PipelineImageInput]:
        """Make panoramas.

        Arguments that diffusers' Stable Diffusion pipelines have mean the same here.

        Args:
            layout: An H x 2H array of metres to the walls, floor and ceiling, of any size. Openings
                are 0 or infinity.
            quality: "published" is the model's own sampling. "default" and "draft" take shortcuts.
            layout_strength: How firmly the layout steers, as a multiple of the usual for this
                ControlNet.
            latents: The panorama's starting noise. The views' noise is sampled from it.
            callback_on_step_end: Gets the panorama's `latents`, never rotated, and may return
                others. It also gets `denoised`, the latents that the network now expects at the
                end.
            views: False runs the panorama branch alone.
            shared_noise: False gives the views noise of their own, as in the paper's ablation.
            wrap: False paints a flat picture of any shape, with no wrapping, rotation or trigger
                words.
            tile: Paint the panorama as flat tiles of this many pixels, to add detail to a large
                `image`.
        """
        plan = self.plan(quality, num_inference_steps, views)
        callback = StepCallback(callback_on_step_end, callback_on_step_end_tensor_inputs)
        guidance = self.config.default_guidance if guidance_scale is None else guidance_scale
        usual_height = (
            self.native_height if latents is None else latents.shape[-2] * self.vae_scale_factor
        )
        height = height or (width // 2 if width else usual_height)
        canvas = Canvas(height, width or 2 * height, wrap, tile)
        canvas.check(self.size_unit)

        positive, negative = self.prompt_encoder(trigger_words=canvas.is_whole_panorama).for_call(
            as_prompts(prompt, prompt_embeds, pooled_prompt_embeds),
            as_prompts(negative_prompt, negative_prompt_embeds, negative_pooled_prompt_embeds),
            guided=guidance > 1,
            copies=num_images_per_prompt,
            clip_skip=clip_skip,
        )
        rigs = []
        if plan.views and canvas.is_whole_panorama:
            rigs = self._rigs.get(height, self.placement.device, self.unet.dtype)
        sampler = Sampler(
            unet=self.unet,
            vae=self.vae,
            adapter=self.adapter,
            controlnet=self.controlnet,
            placement=self.placement,
            rigs=rigs,
            canvas=canvas,
            batch=len(positive.tokens),
        )
        noise = sampler.noise(generator, latents, shared=shared_noise)
        start = sampler.start(image, mask_image, strength)
        encoding = ENCODINGS[self.config.layout_encoding]
        predictor = sampler.predictor(
            text=positive if negative is None else guided_batch(negative, positive),
            guidance=guidance,
            layout=None if layout is None else Layout(layout, layout_strength, encoding),
        )
        steps = denoise(
            predict=self._speedups.wrap(predictor, plan.quality),
            plan_steps=partial(predictor.plan_steps, plan.quality),
            scheduler=choose_scheduler(
                self.scheduler, plan.quality, fewer_steps=plan.steps < self.config.default_steps
            ),
            noise=noise,
            steps=plan.steps,
            generator=generator,
            start=start,
        )

        self._interrupt = False
        with self.progress_bar(total=plan.steps) as bar:
            for step in steps:
                self._num_timesteps = bar.total = step.count
                bar.update()
                callback(self, step, sampler.packing)
                if self.interrupt:
                    break
        del predictor, steps  # their weights make way for the VAE

        images = sampler.packing.unpack(step.sample)[0]
        if output_type != "latent":
            images = self.decode(images, wrap)
            if not images.is_meta and not images.isfinite().all():
                raise BlankResultError(f"the model gave NaN in {self.unet.dtype}")
            images = self.image_processor.postprocess(images, output_type)
        return ImagePipelineOutput(images) if return_dict else (images,)
