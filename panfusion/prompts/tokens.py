"""Prompts of any length as tokens."""

from transformers import PreTrainedTokenizerBase


def windows(tokenizer: PreTrainedTokenizerBase, prompt: str) -> list[list[int]]:
    """A prompt's tokens, in as many windows of the encoder's length as it takes."""
    return tokenizer(
        [prompt], padding="max_length", truncation=True, return_overflowing_tokens=True
    ).input_ids
