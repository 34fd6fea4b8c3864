"""The starter model: its shape, and the recipe that makes it from nothing."""

from dataclasses import dataclass
from pathlib import Path

import torch
from diffusers import (
    AutoencoderTiny,
    ControlNetModel,
    DDIMScheduler,
    DPMSolverMultistepScheduler,
    UNet2DConditionModel,
)
from transformers import CLIPTextModel, PreTrainedTokenizerBase

from ..network.adapter import PanFusionAdapter
from ..pipeline import PanFusionPipeline
from .autoencoder import train_autoencoder
from .batches import Batches
from .data import Panoramas
from .diffusion import STARTER, train_base, train_part
from .examples import find_examples
from .loop import Budget
from .recipe import save
from .synthetic.dataset import HEIGHT, build_dataset
from .text import WIDTH, train_text_encoder

LATENT_CHANNELS = 8


@dataclass(frozen=True)
class Recipe:
    scenes: int
    vocabulary: int
    text: Budget
    autoencoder: Budget
    base: Budget
    adapter: Budget


RECIPES = {
    "starter": Recipe(
        scenes=3600,
        vocabulary=18_000,
        text=Budget(3000, 48, 5e-3),
        autoencoder=Budget(5400, 8, 2e-3),
        base=Budget(9000, 32, 2e-3),
        adapter=Budget(1000, 4, 5e-4),
    ),
    # Every stage for a moment, to check an installation before hours are spent on it.
    "smoke": Recipe(
        4, 300, Budget(3, 4, 1e-3), Budget(3, 2, 1e-3), Budget(3, 2, 1e-3), Budget(2, 1, 1e-3)
    ),
}


def new_autoencoder() -> AutoencoderTiny:
    return AutoencoderTiny(
        encoder_block_out_channels=(32,) * 4,
        decoder_block_out_channels=(48,) * 4,
        num_encoder_blocks=(0, 0, 2, 3),
        num_decoder_blocks=(4, 3, 1, 0),
        latent_channels=LATENT_CHANNELS,
    )


def new_pipeline(
    vae: AutoencoderTiny, tokenizer: PreTrainedTokenizerBase, text_encoder: CLIPTextModel
) -> PanFusionPipeline:
    shape = {
        "in_channels": LATENT_CHANNELS,
        "block_out_channels": (64, 96, 128),
        "layers_per_block": 1,
        "norm_num_groups": 8,
        "cross_attention_dim": WIDTH,
        "attention_head_dim": (2, 3, 4),
        "use_linear_projection": True,
    }
    unet = UNet2DConditionModel(
        sample_size=HEIGHT // 8,
        out_channels=LATENT_CHANNELS,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        **shape,
    )
    controlnet = ControlNetModel(
        down_block_types=("DownBlock2D",) * 3,
        mid_block_type="UNetMidBlock2D",
        conditioning_embedding_out_channels=(8, 16, 32, 48),
        **shape,
    )
    # With no signal left at the last timestep, the model sets the overall brightness itself, so
    # nights are dark.
    scheduler = DDIMScheduler(
        beta_start=0.00085,
        beta_end=0.012,
        beta_schedule="scaled_linear",
        prediction_type="v_prediction",
        rescale_betas_zero_snr=True,
        timestep_spacing="trailing",
        clip_sample=False,
    )
    adapter = PanFusionAdapter.from_unet(unet)
    return PanFusionPipeline(
        vae,
        unet,
        scheduler,
        text_encoder,
        tokenizer,
        adapter,
        controlnet,
        default_steps=20,
        default_guidance=2.5,
    )


def train_starter(recipe: Recipe, work: Path, output: Path, device: torch.device) -> None:
    """Render the data and train every part.

    All progress is kept in `work`, so the same call resumes.
    """
    build_dataset(work / "data", range(recipe.scenes))
    data = Panoramas.load(find_examples(work / "data"), HEIGHT, work)
    torch.manual_seed(0)
    vae = new_autoencoder().to(device)
    train_autoencoder(vae, data, recipe.autoencoder, work / "autoencoder.pt")
    torch.manual_seed(0)
    tokenizer, text_encoder = train_text_encoder(
        recipe.vocabulary, recipe.text, work / "text.pt", device
    )
    torch.manual_seed(0)
    pipe = new_pipeline(vae, tokenizer, text_encoder).to(device)
    pipe.set_progress_bar_config(disable=True)
    batches = Batches(pipe, data, work)
    train_base(batches, recipe.base, work / "base.pt")
    train_part(batches, pipe.adapter, STARTER, recipe.adapter, work / "adapter.pt")
    # Fresh noise at every step lets a small model mend its own mistakes: windows come out
    # straighter than with DDIM.
    pipe.scheduler = DPMSolverMultistepScheduler.from_config(
        pipe.scheduler.config, algorithm_type="sde-dpmsolver++"
    )
    # At this size the second branch is not worth its time.
    pipe.register_to_config(default_views=False, default_shortcuts=False)
    save(pipe, output, torch.float16)  # stored in half the bytes; it never runs in fp16
