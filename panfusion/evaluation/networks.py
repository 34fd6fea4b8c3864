"""The networks that judge pictures. Each takes (n, 3, H, W) in [0, 1]."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
import transformers
from diffusers import AutoencoderTiny
from torch import Tensor

from .. import STARTER
from ..errors import PanFusionError
from ..imaging import sphere
from ..runtime.hardware import choose_dtype
from ..runtime.placement import Placement
from ..sampling.codec import Codec

INCEPTION = "inception"
PAPER_CLIP = "openai/clip-vit-base-patch16"
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


@dataclass(frozen=True)
class Choice:
    features: str = "facebook/dinov2-small"
    classifier: str = "microsoft/resnet-50"
    clip: str = PAPER_CLIP
    side: int = 224  # what pictures are resized to for the first two


class Networks:
    def __init__(self, choice: Choice, device: torch.device) -> None:
        self.choice = choice
        self.device = device
        self._dtype = choose_dtype(device)
        self.features = self._network(choice.features, "AutoModel", "pooler_output", "2048")
        self.logits = self._network(
            choice.classifier, "AutoModelForImageClassification", "logits", "logits_unbiased"
        )
        self._codec = Codec(
            AutoencoderTiny.from_pretrained(STARTER / "vae").to(device),
            Placement(device),
            wrap=True,
        )

    def _load(self, kind: str, name: str) -> transformers.PreTrainedModel:
        try:
            return (
                getattr(transformers, kind)
                .from_pretrained(name, dtype=self._dtype)
                .to(self.device)
                .eval()
            )
        except (OSError, ValueError) as error:
            raise PanFusionError(
                f"cannot load {name}: {str(error).partition(chr(10))[0]}"
            ) from error

    def _prepared(
        self, pictures: Tensor, side: int, statistics: tuple[tuple[float, ...], ...]
    ) -> Tensor:
        mean, deviation = torch.tensor(statistics, device=self.device)[..., None, None]
        resized = F.interpolate(
            pictures.to(self.device), (side, side), mode="bicubic", antialias=True
        )
        return ((resized - mean) / deviation).to(self._dtype, memory_format=torch.channels_last)

    def _network(self, name: str, kind: str, output: str, layer: str) -> Callable[[Tensor], Tensor]:
        if name == INCEPTION:
            from torchmetrics.image.fid import NoTrainInceptionV3

            try:
                inception = NoTrainInceptionV3("inception-v3-compat", [layer]).to(self.device)
            except (ImportError, OSError) as error:
                raise PanFusionError(
                    f"cannot load Inception, which needs torch-fidelity: {error}"
                ) from error
            return lambda pictures: inception((pictures * 255).round().byte().to(self.device)).cpu()
        model = self._load(kind, name)
        return lambda pictures: (
            model(self._prepared(pictures, self.choice.side, _IMAGENET))[output]
            .flatten(1)
            .float()
            .cpu()
        )

    def autoencoded(self, panoramas: Tensor) -> Tensor:
        """As in FAED: an autoencoder's latents, averaged around each row and weighted by its share
        of the sphere.
        """
        rows = (
            self._codec.encode(F.interpolate(panoramas, (128, 256), mode="area") * 2 - 1)
            .mean(-1)
            .cpu()
        )
        areas = torch.from_numpy(sphere.solid_angles(rows.shape[-1])[:, 0]).float()
        return (rows * areas / areas.max()).flatten(1)

    @cached_property
    def clip(
        self,
    ) -> tuple[transformers.PreTrainedModel, transformers.PreTrainedTokenizerBase] | str:
        """The model and its tokenizer, or why there are none."""
        try:
            return self._load(
                "CLIPModel", self.choice.clip
            ), transformers.AutoTokenizer.from_pretrained(self.choice.clip)
        except PanFusionError as error:
            return str(error)

    def clip_score(self, panorama: Tensor, prompt: str) -> float:
        assert not isinstance(self.clip, str)
        model, tokenizer = self.clip
        ids = tokenizer(prompt, truncation=True, return_tensors="pt").input_ids.to(self.device)
        output = model(ids, self._prepared(panorama, model.config.vision_config.image_size, _CLIP))
        return 100 * max(
            0, float(F.cosine_similarity(output.image_embeds.float(), output.text_embeds.float()))
        )
