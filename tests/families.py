"""Small random-weight copies of the catalogue's repositories.

Each has its real counterpart's files, classes and settings. Only the depth of the text encoders,
the vocabulary, and the widths of the UNet and the VAE are reduced.
"""

import json
import re

import diffusers
import standin
import torch
from safetensors.torch import save_file
from tokenizers.pre_tokenizers import ByteLevel
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTextModelWithProjection

from panfusion import PanFusionPipeline
from panfusion.models.catalogue import CATALOGUE, FAMILIES

CROSS = "CrossAttn{}Block2D"
PLAIN = "{}Block2D"
UNETS = {
    "sd15": {"cross_attention_dim": 768, "attention_head_dim": 8, "sample_size": 64},
    "sd2": {
        "cross_attention_dim": 1024,
        "attention_head_dim": [1, 1, 2, 2],
        "use_linear_projection": True,
    },
    "sdxl": {
        "cross_attention_dim": 2048,
        "attention_head_dim": [1, 1, 2],
        "use_linear_projection": True,
        "transformer_layers_per_block": [1, 2, 3],
        "addition_embed_type": "text_time",
        "addition_time_embed_dim": 256,
        "projection_class_embeddings_input_dim": 2816,
        "sample_size": 128,
    },
}
TEXT = {
    "sd15": [(768, "quick_gelu")],
    "sd2": [(1024, "gelu")],
    "sdxl": [(768, "quick_gelu"), (1280, "gelu")],
}
SCHEDULE = {
    "beta_start": 0.00085,
    "beta_end": 0.012,
    "beta_schedule": "scaled_linear",
    "steps_offset": 1,
}
SCHEDULERS = {
    "sd15": lambda: diffusers.PNDMScheduler(**SCHEDULE, skip_prk_steps=True),
    "sd2": lambda: diffusers.DDIMScheduler(**SCHEDULE, clip_sample=False, set_alpha_to_one=False),
    "sdxl": lambda: diffusers.EulerDiscreteScheduler(**SCHEDULE, timestep_spacing="leading"),
}


def new_unet(family):
    kinds = [PLAIN, CROSS, CROSS] if family == "sdxl" else [CROSS, CROSS, CROSS, PLAIN]
    return diffusers.UNet2DConditionModel(
        **{"sample_size": 64} | UNETS[family],
        down_block_types=[kind.format("Down") for kind in kinds],
        up_block_types=[kind.format("Up") for kind in reversed(kinds)],
        block_out_channels=[32, 32, 32, 64][: len(kinds)],
        norm_num_groups=8,
    )


def write_tokenizer(folder, pad):
    letters = sorted(ByteLevel.alphabet())
    words = [*letters, *(letter + "</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    folder.mkdir()
    (folder / "vocab.json").write_text(
        json.dumps({word: index for index, word in enumerate(words)})
    )
    (folder / "merges.txt").write_text("#version: 0.2\n")
    settings = {"tokenizer_class": "CLIPTokenizer", "model_max_length": 77, "pad_token": pad}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def write_pipeline(folder, family, forms):
    """`forms` says how the weights are stored, as arguments to `save_pretrained`."""
    torch.manual_seed(0)
    vae = diffusers.AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * 4,
        up_block_types=["UpDecoderBlock2D"] * 4,
        block_out_channels=[8] * 4,
        norm_num_groups=4,
        scaling_factor=0.13025 if family == "sdxl" else 0.18215,
    )
    models = {"unet": new_unet(family), "vae": vae}
    scheduler = SCHEDULERS[family]()
    scheduler.save_pretrained(folder / "scheduler")
    index = {"_class_name": "StableDiffusionPipeline", "_diffusers_version": "0.10.0"}
    for suffix, (width, activation) in zip(("", "_2"), TEXT[family], strict=False):
        shape = {
            "hidden_size": width,
            "projection_dim": width,
            "intermediate_size": 8,
            "num_hidden_layers": 2,
        }
        config = CLIPTextConfig(
            vocab_size=514, hidden_act=activation, bos_token_id=0, eos_token_id=2, **shape
        )
        models[f"text_encoder{suffix}"] = (
            CLIPTextModelWithProjection if suffix else CLIPTextModel
        )(config)
        write_tokenizer(
            folder / f"tokenizer{suffix}", "!" if activation == "gelu" else "<|endoftext|>"
        )
        index[f"tokenizer{suffix}"] = ["transformers", "CLIPTokenizer"]
    for name, model in (models | {"scheduler": scheduler}).items():
        index[name] = [type(model).__module__.partition(".")[0], type(model).__name__]
    for name, model in models.items():
        model.half()
        (model.save_config if name in ("unet", "vae") else model.config.save_pretrained)(
            folder / name
        )
        for form in forms:
            stem = (
                "diffusion_pytorch_model"
                if name in ("unet", "vae")
                else "pytorch_model"
                if "bin" in form
                else "model"
            )
            (torch.save if "bin" in form else save_file)(
                model.state_dict(), folder / name / f"{stem}.{form}"
            )
    if family == "sdxl":
        index |= {"_class_name": "StableDiffusionXLPipeline", "force_zeros_for_empty_prompt": True}
    else:
        checker = (
            ["stable_diffusion", "StableDiffusionSafetyChecker"]
            if family == "sd15"
            else [None, None]
        )
        index |= {
            "safety_checker": checker,
            "feature_extractor": ["transformers", "CLIPFeatureExtractor"],
        }
        (folder / "safety_checker").mkdir()
        (folder / "safety_checker/model.safetensors").write_bytes(b"never wanted")
    (folder / "model_index.json").write_text(json.dumps(index))


def write_lora(path, family):
    """In kohya's format, as the public ones are."""
    torch.manual_seed(1)
    state = {}
    width = TEXT[family][0][0]
    layers = {
        "lora_unet_" + name.replace(".", "_"): (layer.in_features, layer.out_features)
        for name, layer in new_unet(family).named_modules()
        if name.endswith(("attn2.to_v", "attn1.to_q"))
    }
    for part in ("q", "k", "v", "out"):
        layers[
            f"lora_te{'1' * (family == 'sdxl')}_text_model_encoder_layers_0_self_attn_{part}_proj"
        ] = (width, width)
    for name, (inputs, outputs) in layers.items():
        state[f"{name}.lora_down.weight"] = torch.randn(2, inputs) / inputs**0.5
        state[f"{name}.lora_up.weight"] = torch.randn(outputs, 2)
        state[f"{name}.alpha"] = torch.tensor(1.0)
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(state, path)


def write_repositories(root):
    for family, facts in FAMILIES.items():
        forms = ["fp16.safetensors", "safetensors", "bin"][: 1 if family == "sdxl" else 3]
        write_pipeline(root / facts.base.repo, family, forms)
        (root / facts.base.repo / "whole-model.ckpt").write_bytes(b"never wanted")
        (root / facts.base.repo / "README.md").write_text("---\nlicense: openrail++\n---\n")
        controlnet = diffusers.ControlNetModel.from_unet(
            new_unet(family), conditioning_embedding_out_channels=[4] * 4
        )
        for weight in controlnet.parameters():
            weight.data += 0.05 * torch.randn_like(weight)
        options = {"safe_serialization": False} if family == "sd2" else {"variant": "fp16"}
        controlnet.save_pretrained(root / CATALOGUE[facts.depth].source.repo, **options)
    source = CATALOGUE["diffusion360"].source
    write_pipeline(root / source.repo / source.folder, "sd2", ["bin"])
    (root / source.repo / "RealESRGAN_x2plus.pth").write_bytes(b"never wanted")
    new_unet("sdxl").save_pretrained(root / CATALOGUE["sdxl-360"].unet.repo / "unet")
    (root / CATALOGUE["sdxl-360"].unet.repo / "sdxl_360_diffusion.safetensors").write_bytes(
        b"never wanted"
    )
    write_lora(root / CATALOGUE["sd15-360"].lora.repo / CATALOGUE["sd15-360"].lora.file, "sd15")


def full_size_checkpoint(base, device):
    """Writes SD 2's configs, and gives the authors' keys at that size: the recorded names, with the
    paper's shapes.
    """
    with torch.device("meta"):
        unet = diffusers.UNet2DConditionModel(**standin.CONFIGS["sd2"]["unet"])
        vae = diffusers.AutoencoderKL(**standin.CONFIGS["sd2"]["vae"])
        config = CLIPTextConfig(
            hidden_size=1024, intermediate_size=4096, num_hidden_layers=23, num_attention_heads=16
        )
        text = CLIPTextModel(config).state_dict()
    (
        unet.save_config(base / "unet"),
        vae.save_config(base / "vae"),
        config.save_pretrained(base / "text_encoder"),
    )
    (
        SCHEDULERS["sd2"]().save_pretrained(base / "scheduler"),
        write_tokenizer(base / "tokenizer", "!"),
    )
    shapes = {
        "text_encoder.text_model." + key.removeprefix("text_model."): value.shape
        for key, value in text.items()
    }
    shapes |= {f"vae._orig_mod.{key}": value.shape for key, value in vae.state_dict().items()}
    for branch in ("unet", "pano_unet"):
        shapes |= {
            f"mv_base_model.{branch}._orig_mod.{key}": value.shape
            for key, value in unet.state_dict().items()
        }
    recorded = json.loads((standin.HERE / "standin_keys.json").read_text())
    widths = {"encoder.0": 320, "encoder.1": 640, "decoder.2": 640}
    for key, shape in recorded.items():
        if lora := re.search(
            r"_orig_mod\.(.*?)\.(?:processor\.(\w+)_lora|lora_layer)\.(down|up)", key
        ):
            layer = unet.get_submodule(".".join(filter(None, lora.groups()[:2])).removesuffix(".0"))
            layer = layer[0] if isinstance(layer, torch.nn.ModuleList) else layer
            shapes[key] = (4, layer.in_features) if lora[3] == "down" else (layer.out_features, 4)
        elif block := re.match(r"(.*cp_blocks_(mid|\w+\.\d))", key):
            narrow = recorded[block[1] + ".transformer.norm1.weight"][0]
            shapes[key] = [side * widths.get(block[2], 1280) // narrow for side in shape]
    return {key: torch.empty(*shape, device=device) for key, shape in shapes.items()}


def _renamed(key, rules):
    for pattern, replacement in rules:
        key = re.sub(pattern, replacement, key)
    return key


def _unet_rules(unet):
    def part(match):
        return f"{3 * int(match[2]) + int(match[4]) + (match[1] == 'down')}.{int(match[3] == 'attentions')}"

    def upsampler(match):
        return f"output_blocks.{3 * int(match[1]) + 2}.{1 + hasattr(unet.up_blocks[int(match[1])], 'attentions')}"

    inner = {
        "norm1": "in_layers.0",
        "conv1": "in_layers.2",
        "norm2": "out_layers.0",
        "conv2": "out_layers.3",
        "time_emb_proj": "emb_layers.1",
        "conv_shortcut": "skip_connection",
    }
    return [
        (rf"(resnets\.\d\.)({'|'.join(inner)})", lambda m: m[1] + inner[m[2]]),
        (
            r"(down|up)_blocks\.(\d)\.(resnets|attentions)\.(\d)",
            lambda m: f"{'in' if m[1] == 'down' else 'out'}put_blocks.{part(m)}",
        ),
        (
            r"down_blocks\.(\d)\.downsamplers\.0\.conv",
            lambda m: f"input_blocks.{3 * int(m[1]) + 3}.0.op",
        ),
        (r"up_blocks\.(\d)\.upsamplers\.0", upsampler),
        (
            r"mid_block\.(resnets|attentions)\.(\d)",
            lambda m: f"middle_block.{2 * int(m[2]) + (m[1] != 'resnets')}",
        ),
        (r"time_embedding\.linear_(\d)", lambda m: f"time_embed.{2 * int(m[1]) - 2}"),
        (r"add_embedding\.linear_(\d)", lambda m: f"label_emb.0.{2 * int(m[1]) - 2}"),
        ("conv_in", "input_blocks.0.0"),
        ("conv_norm_out", "out.0"),
        ("conv_out", "out.2"),
    ]


VAE_RULES = [
    (r"up_blocks\.(\d)", lambda m: f"up.{3 - int(m[1])}"),
    ("down_blocks", "down"),
    (r"mid_block\.resnets\.(\d)", lambda m: f"mid.block_{int(m[1]) + 1}"),
    (r"mid_block\.attentions\.0", "mid.attn_1"),
    ("resnets", "block"),
    (r"samplers\.0", "sample"),
    ("conv_shortcut", "nin_shortcut"),
    ("conv_norm_out", "norm_out"),
    ("group_norm", "norm"),
    (r"to_out\.0", "proj_out"),
    ("to_", ""),
]
OPEN_CLIP_RULES = [
    (r"encoder\.layers", "transformer.resblocks"),
    (r"embeddings\.position_embedding\.weight", "positional_embedding"),
    (r"embeddings\.", ""),
    ("final_layer_norm", "ln_final"),
    ("layer_norm", "ln_"),
    ("fc1", "c_fc"),
    ("fc2", "c_proj"),
    ("self_attn", "attn"),
]


def _open_clip(weights):
    state = {_renamed(key, OPEN_CLIP_RULES): value for key, value in weights.items()}
    for key in [key for key in state if ".q_proj." in key]:
        joined = torch.cat([state.pop(key.replace("q_proj", f"{one}_proj")) for one in "qkv"])
        state[key.replace("q_proj.", "in_proj_")] = joined
    if "text_projection.weight" in state:
        state["text_projection"] = state.pop("text_projection.weight").T
    return state


def single_file(pipe, family):
    """A pipeline's weights under the names that one .safetensors file gives them."""
    rules = _unet_rules(pipe.unet)
    state = {
        f"model.diffusion_model.{_renamed(key, rules)}": value
        for key, value in pipe.unet.state_dict().items()
    }
    for key, value in pipe.vae.state_dict().items():
        is_matrix = ".attentions." in key and value.ndim == 2
        state[f"first_stage_model.{_renamed(key, VAE_RULES)}"] = (
            value[..., None, None] if is_matrix else value
        )
    for index, encoder in enumerate(pipe.prompt_encoder().encoders):
        weights = {
            key.removeprefix("text_model."): value for key, value in encoder.state_dict().items()
        }
        prefix = f"conditioner.embedders.{index}." if family == "sdxl" else "cond_stage_model."
        if encoder.config.hidden_act == "gelu":
            state |= {f"{prefix}model.{key}": value for key, value in _open_clip(weights).items()}
        else:
            state |= {
                f"{prefix}transformer.text_model.{key}": value for key, value in weights.items()
            }
    return {key: value.half().contiguous() for key, value in state.items()}


def ours(repositories, family, **options):
    return PanFusionPipeline.from_pretrained(
        repositories / FAMILIES[family].base.repo, variant="fp16", **options
    )


def stock(repositories, family, kind="Pipeline", **options):
    kind = getattr(diffusers, f"StableDiffusion{'XL' if family == 'sdxl' else ''}{kind}")
    options |= {} if family == "sdxl" else {"safety_checker": None, "feature_extractor": None}
    return kind.from_pretrained(
        repositories / FAMILIES[family].base.repo, variant="fp16", dtype=torch.float32, **options
    )


def paint(pipe, prompt="a loft é☀", **options):
    usual = {
        "height": 128,
        "width": 256,
        "num_inference_steps": 3,
        "guidance_scale": 6,
        "output_type": "np",
    }
    return pipe(prompt, **usual | {"generator": torch.Generator().manual_seed(1)} | options).images
