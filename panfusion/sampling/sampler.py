"""Checks the arguments of one call, and turns them into what the denoising loop takes."""

from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from diffusers import ControlNetModel, UNet2DConditionModel
from diffusers.image_processor import PipelineImageInput, VaeImageProcessor
from diffusers.utils.torch_utils import randn_tensor
from numpy.typing import ArrayLike
from torch import Tensor

from ..errors import PanFusionError
from ..imaging import sphere
from ..imaging.layout import Encoding
from ..network.adapter import PanFusionAdapter
from ..network.architectures import Embeddings, architecture_of
from ..network.denoiser import Denoiser
from ..network.rig import Rig, view_images
from ..runtime.placement import Placement
from .codec import Autoencoder, Codec, scale_factor_of
from .loop import Generators, Start
from .predictor import Packing, Predictor, Steering


@dataclass(frozen=True)
class Canvas:
    """The shape of what is painted, in pixels."""

    height: int
    width: int
    wrap: bool
    tile: int | None

    @property
    def is_whole_panorama(self) -> bool:
        return self.wrap and self.tile is None

    def check(self, unit: int) -> None:
        # The deepest feature map needs two rows, so that the wrap has columns to take.
        can_wrap = self.height >= 2 * unit and self.width == 2 * self.height
        if self.height % unit or self.width % unit or (self.wrap and not can_wrap):
            raise PanFusionError(
                f"the size must be 2:1, with a height that is a multiple of {unit} from "
                f"{2 * unit} up, not {self.width} x {self.height}"
            )


@dataclass(frozen=True)
class Layout:
    distances: ArrayLike | Tensor
    strength: float
    encoding: Encoding


@dataclass(frozen=True)
class Sampler:
    """The models of one call. With no `rigs`, the view branch does not run."""

    unet: UNet2DConditionModel
    vae: Autoencoder
    adapter: PanFusionAdapter | None
    controlnet: ControlNetModel | None
    placement: Placement
    rigs: list[Rig]
    canvas: Canvas
    batch: int

    @property
    def _factor(self) -> int:
        return scale_factor_of(self.vae)

    @cached_property
    def packing(self) -> Packing:
        channels = self.unet.config.in_channels
        rows = self.canvas.height // self._factor
        columns = self.canvas.width // self._factor
        shapes = [(self.batch, channels, rows, columns)]
        if self.rigs and self.adapter is not None:
            side = self.adapter.config.view_size
            shapes.append((self.batch * self.rigs[0].count, channels, side, side))
        return Packing([torch.Size(shape) for shape in shapes])

    def noise(self, generator: Generators, latents: Tensor | None, *, shared: bool) -> Tensor:
        """Packed.

        `shared` noise is the paper's joint latent initialisation: the views sample the panorama's.
        """
        device = self.placement.device
        shape, *view_shapes = self.packing.shapes
        if isinstance(generator, list) and len(generator) != self.batch:
            raise PanFusionError(f"got {len(generator)} generators for {self.batch} panoramas")
        if latents is None:
            latents = randn_tensor(tuple(shape), generator, device, torch.float32)
        elif latents.shape != shape:
            raise PanFusionError(
                f"latents must have the shape {tuple(shape)}, not {tuple(latents.shape)}"
            )
        parts = [latents.to(device, torch.float32)]
        for view_shape in view_shapes:
            if shared:
                parts.append(self.rigs[0].sample(parts[0], view_shape[-1]))
            else:
                flat = (self.batch, view_shape.numel() // self.batch)  # a row for each generator
                parts.append(randn_tensor(flat, generator, device, torch.float32))
        return self.packing.pack(parts)

    def _mask(self, mask_image: PipelineImageInput) -> Tensor:
        shape, *view_shapes = self.packing.shapes
        processor = VaeImageProcessor(do_normalize=False, do_convert_grayscale=True)
        mask = F.max_pool2d(
            processor.preprocess(mask_image, self.canvas.height, self.canvas.width), self._factor
        )
        mask = mask.to(self.placement.device, torch.float32).expand(-1, shape[1], -1, -1)
        return self.packing.pack(
            [mask, *(self.rigs[0].sample(mask, view[-1]) for view in view_shapes)]
        )

    def start(
        self,
        image: PipelineImageInput | None,
        mask_image: PipelineImageInput | None,
        strength: float,
    ) -> Start | None:
        if image is None:
            if mask_image is not None:
                raise PanFusionError("mask_image needs an image")
            return None
        if not 0 < strength <= 1:
            raise PanFusionError(f"strength must be above 0 and at most 1, not {strength}")
        processor = VaeImageProcessor(vae_scale_factor=self._factor)
        pictures = processor.preprocess(image, self.canvas.height, self.canvas.width).to(
            self.placement.device
        )
        if len(pictures) not in (1, self.batch):
            raise PanFusionError(f"got {len(pictures)} images for {self.batch} panoramas")
        parts = [Codec(self.vae, self.placement, wrap=self.canvas.wrap).encode(pictures)]
        for view_shape in self.packing.shapes[1:]:
            cameras = sphere.cameras()[None].repeat(len(pictures), 0)
            views = view_images(pictures, cameras, view_shape[-1] * self._factor)
            parts.append(Codec(self.vae, self.placement, wrap=False).encode(views))
        latents = self.packing.pack(parts).expand(self.batch, -1, -1, -1)
        return Start(latents, strength, None if mask_image is None else self._mask(mask_image))

    def _steering(self, denoiser: Denoiser, layout: Layout) -> Steering:
        height = self.canvas.height
        distances = layout.distances
        if isinstance(distances, Tensor):
            distances = distances.float().cpu().numpy()
        hint = torch.from_numpy(layout.encoding.encode(distances, height)).to(
            self.placement.device, self.unet.dtype
        )
        turns = [
            denoiser.embed_layout(hint.roll(turn * height // 2, -1).expand(1, 3, -1, -1))
            for turn in range(4)
        ]
        return Steering(turns, layout.strength * layout.encoding.strength, layout.encoding.until)

    def predictor(self, text: Embeddings, guidance: float, layout: Layout | None) -> Predictor:
        canvas = self.canvas
        if layout is not None and self.controlnet is None:
            raise PanFusionError(
                "this pipeline has no layout ControlNet: load the model with panfusion.models.load"
            )
        if layout is not None and (canvas.tile or canvas.width != 2 * canvas.height):
            raise PanFusionError("a layout needs a whole 2:1 picture, without tiles")
        denoiser = Denoiser(
            self.unet,
            self.adapter,
            None if layout is None else self.controlnet,
            pano=canvas.is_whole_panorama,
            # Flat pictures are the view branch's work.
            views=bool(self.rigs) or not canvas.is_whole_panorama,
            text=None if self.placement.chunked else text.tokens,
            placement=self.placement,
        )
        return Predictor(
            denoiser=denoiser,
            architecture=architecture_of(self.unet.config),
            packing=self.packing,
            text=text,
            guidance=guidance,
            vae_scale_factor=self._factor,
            wrap=canvas.wrap,
            chunked=self.placement.chunked,
            rigs=self.rigs,
            steering=None if layout is None else self._steering(denoiser, layout),
            tile=canvas.tile and canvas.tile // self._factor,
        )
