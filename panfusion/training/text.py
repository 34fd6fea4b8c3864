"""Makes the starter's tokenizer and text encoder.

Its token table is distilled from a sentence model, so words that no caption uses still lie beside
words that mean the same. The encoder learns to put the facts that a caption states into its output,
whatever the wording.
"""

import re
from collections.abc import Callable
from pathlib import Path
from random import Random

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from tqdm.auto import tqdm
from transformers import (
    AutoModel,
    AutoTokenizer,
    BertTokenizer,
    CLIPTextConfig,
    CLIPTextModel,
    PreTrainedTokenizerBase,
)

from ..prompts import wording
from .loop import Budget, fit
from .synthetic.captions import caption
from .synthetic.subject import Subject, random_subject

TEACHER = "sentence-transformers/all-MiniLM-L6-v2"
WIDTH = 48
LENGTH = 77
_SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


def _caption_words() -> list[str]:
    rng = np.random.default_rng(0)
    text = " ".join(caption(Random(seed), random_subject(rng))[0] for seed in range(20_000))
    return sorted(set(re.findall(r"[a-z]+|\S", text)))


@torch.no_grad()
def distil_vocabulary(size: int) -> tuple[list[str], Tensor, Tensor]:
    """Tokens, the teacher's unit vector for each, and how near each comes to a word of the
    captions.
    """
    tokenizer = AutoTokenizer.from_pretrained(TEACHER)
    teacher = AutoModel.from_pretrained(TEACHER)
    ranked = sorted(tokenizer.vocab, key=tokenizer.vocab.get)  # commonest first
    known = _caption_words()
    letters = [token for token in ranked if re.fullmatch(r"(##)?[!-~]", token)]
    tokens = list(dict.fromkeys(_SPECIAL + known + letters))
    kept = len(tokens)
    tokens = list(
        dict.fromkeys(
            tokens + [token for token in ranked if re.fullmatch(r"(##)?[a-z]+", token)][: 2 * size]
        )
    )

    vectors = []
    for start in tqdm(range(0, len(tokens), 512), "token table"):
        batch = tokenizer(
            [token.removeprefix("##") for token in tokens[start : start + 512]], padding=True
        )
        batch = batch.convert_to_tensors("pt")
        vectors.append((teacher(**batch)[0] * batch.attention_mask[..., None]).sum(1))
    table = F.normalize(torch.cat(vectors))
    table = F.normalize(table - table.mean(0))
    nearness = (table @ table[len(_SPECIAL) : len(_SPECIAL) + len(known)].T).amax(1)

    worth = nearness - 0.15 * torch.linspace(0, 1, len(tokens))
    worth[:kept] = torch.inf
    chosen = worth.topk(min(max(size, kept), len(tokens))).indices.sort().values
    return [tokens[index] for index in chosen], table[chosen], nearness[chosen]


class _Table(nn.Module):
    """Stands in for the token table while its projection is learnt.

    Noise makes each word teach its surroundings.
    """

    vectors: Tensor

    def __init__(self, vectors: Tensor) -> None:
        super().__init__()
        self.register_buffer("vectors", vectors * vectors.shape[1] ** 0.5, persistent=False)
        self.project = nn.Linear(vectors.shape[1], WIDTH, bias=False)

    def forward(self, ids: Tensor) -> Tensor:
        share = (torch.rand(ids.shape, device=ids.device) * 0.65 * (ids >= len(_SPECIAL)))[
            ..., None
        ]
        noise = torch.randn(*ids.shape[1:], self.vectors.shape[1], device=ids.device)
        return (1 - share).sqrt() * self.project(self.vectors[ids]) + share.sqrt() * self.project(
            noise
        )


def _sampler(fillers: list[str]) -> Callable[[Random, Subject], tuple[str, set[str]]]:
    def sample(rng: Random, subject: Subject) -> tuple[str, set[str]]:
        text, said = caption(rng, subject) if rng.random() > 0.02 else ("", set())
        words = text.split()
        for _ in range(rng.choice([0, 0, 1, 2, 4, 12])):
            words.insert(rng.randint(0, len(words)), rng.choice(fillers))
        return " ".join(words), said

    return sample


def train_text_encoder(
    vocabulary: int, budget: Budget, checkpoint: Path, device: torch.device
) -> tuple[PreTrainedTokenizerBase, CLIPTextModel]:
    """A tokenizer and a CLIP text encoder for it."""
    tokens, vectors, nearness = distil_vocabulary(vocabulary)
    tokenizer = BertTokenizer(
        {token: index for index, token in enumerate(tokens)}, model_max_length=LENGTH
    )
    config = CLIPTextConfig(
        vocab_size=len(tokens),
        hidden_size=WIDTH,
        intermediate_size=3 * WIDTH,
        num_hidden_layers=3,
        num_attention_heads=4,
        max_position_embeddings=LENGTH,
        pad_token_id=0,
        bos_token_id=2,
        eos_token_id=3,
    )
    encoder = CLIPTextModel(config)
    table = _Table(vectors)
    embedding = encoder.get_input_embeddings()
    encoder.set_input_embeddings(table)
    unrelated = [
        token
        for token, near in zip(tokens, nearness, strict=True)
        if near < 0.4 and token.isalpha()
    ]
    sample = _sampler(
        unrelated
        + "and of is it that very some there are this from".split() * (len(unrelated) // 50 + 1)
    )

    def loss(rng: np.random.Generator) -> Tensor:
        words = Random(int(rng.integers(2**32)))
        texts, facts = zip(
            *(sample(words, random_subject(rng)) for _ in range(budget.batch)), strict=True
        )
        ids = tokenizer(
            list(texts), padding="max_length", truncation=True, return_tensors="pt"
        ).input_ids.to(device)
        # The encoder is causal: only the padding has read everything, so a flag marks it for the
        # UNet to attend to.
        read = (ids == 0).float()[..., None]
        stated = torch.tensor(
            [[float(fact in said) for fact in wording.FACTS] for said in facts], device=device
        )
        target = torch.cat([stated[:, None].expand(-1, LENGTH, -1), read], -1) * wording.FACT_SCALE
        error = encoder(ids)[0].float() - F.pad(target, (0, WIDTH - target.shape[-1]))
        return (error.square() * (0.3 + read)).mean()

    fit(encoder.to(device), loss, budget, checkpoint)
    embedding.weight.data = table.project(table.vectors).detach()
    encoder.set_input_embeddings(embedding)
    return tokenizer, encoder.eval()
