"""Works out what lies outside the room that a prompt describes.

The starter's text encoder does the reading, whichever model paints. It was trained to say which
place, hour and weather a sentence states, and its token table puts words that mean the same
together.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import torch
from transformers import AutoTokenizer, CLIPTextModel, PreTrainedTokenizerBase

from .. import STARTER
from . import wording
from .tokens import windows

STATED = 0.4  # the score at which a whole sentence states a fact
HINTED = 0.8  # the same for one or two words taken out of it

LANDSCAPES = {
    "meadow": "a garden with trees",
    "forest": "a forest",
    "desert": "a desert",
    "beach": "a shore",
    "mountains": "mountains",
    "snow": "a snowy landscape",
    "city": "a city",
}
HOURS = {"day": "by day", "sunset": "at sunset", "dusk": "at dusk", "night": "at night"}
WEATHERS = {
    "clear": "under a clear sky",
    "cloudy": "with clouds",
    "overcast": "under an overcast sky",
    "storm": "in the rain",
    "fog": "in fog",
}
_CLOCK = re.compile(r"\b(\d{1,2})(?:[:.]\d\d)? ?([ap])\.?m\b|\b(\d{1,2}):\d\d\b", re.IGNORECASE)
# "Dark outside" is said of a room, and "forest green" and "midnight blue" name only colours.
_NO_PLACE = re.compile(
    r"\boutside\b|\b(forest|sea|ocean|snow|midnight)(?=[ -](green|blue|white)\b)", re.IGNORECASE
)
_CLOCK_HOURS = (
    ["night"] * 5 + ["dusk", "sunset"] + ["day"] * 11 + ["sunset", "sunset", "dusk"] + ["night"] * 3
)

Scores = dict[str, float]


@dataclass(frozen=True)
class Outside:
    sentence: str  # what to paint
    inside: str  # what to paint for the room's lamps
    time: str  # a key of HOURS
    weather: str | None  # a key of WEATHERS, or None where the words leave it open


@dataclass(frozen=True)
class Stated:
    """What a text states. None is what it leaves open."""

    indoors: bool
    outdoors: bool
    landscape: str | None
    time: str | None
    weather: str | None


@cache
def _encoder() -> tuple[PreTrainedTokenizerBase, CLIPTextModel]:
    tokenizer = AutoTokenizer.from_pretrained(STARTER / "tokenizer")
    return tokenizer, CLIPTextModel.from_pretrained(STARTER / "text_encoder", dtype=torch.float32)


@torch.no_grad()
def _scores(texts: Iterable[str]) -> Scores:
    """For each fact, how surely any of the texts states it: about 1 for yes, and 0 for no."""
    tokenizer, encoder = _encoder()
    ids = torch.tensor([row for text in texts for row in windows(tokenizer, text)])
    best = encoder(ids)[0][:, -1].amax(0) / wording.FACT_SCALE
    return dict(zip(wording.FACTS, best.tolist(), strict=False))


def _best(scores: Scores, among: Iterable[str], least: float) -> str | None:
    best = max(among, key=scores.__getitem__)
    return best if scores[best] > least else None


def _clock_in_words(match: re.Match[str]) -> str:
    twelve_hour, half, full_hour = match.groups()
    hour = int(full_hour or int(twelve_hour) % 12 + (12 if half.lower() == "p" else 0))
    return HOURS[_CLOCK_HOURS[hour % 24]]


def read(text: str) -> Stated:
    text = _CLOCK.sub(_clock_in_words, text)
    text = _NO_PLACE.sub("", text)
    words = re.findall(r"\w+", text)
    whole = _scores([text])
    # In a whole sentence the encoder passes over a view, as in "a loft overlooking the sea", so it
    # also reads parts.
    parts = _scores({"", *words, *map(" ".join, pairwise(words))})
    weather = _best(whole, WEATHERS, STATED) or _best(parts, WEATHERS, HINTED)
    if weather == "cloudy" and parts["clear"] > HINTED:  # "sunny, with a few clouds"
        weather = "clear"
    time = _best(whole, HOURS, STATED)
    if time == "sunset" and re.search(r"(?<!late )afternoon", text, re.IGNORECASE):
        # The encoder has met "afternoon sun" only as a late one, so see whether the rest says so
        # too.
        time = (
            _best(_scores([re.sub("afternoon", "", text, flags=re.IGNORECASE)]), ["sunset"], HINTED)
            or "day"
        )
    return Stated(
        indoors=whole["room"] > STATED,
        outdoors=whole["outdoors"] > max(STATED, whole["room"]),
        landscape=_best(parts, LANDSCAPES, HINTED),
        time=time,
        weather=weather,
    )


def under_a_roof(prompt: str) -> str:
    """For a layout with a ceiling.

    A prompt that names only an hour or a weather would be painted as a landscape.
    """
    asked = read(prompt)
    return prompt if asked.indoors or asked.outdoors else f"a room, {prompt}"


def sunny_landscape(prompt: str) -> Outside | None:
    """The prompt itself, if it describes a place outdoors in sunshine."""
    asked = read(prompt)
    time = asked.time or "day"
    is_sunny = (time == "day" and asked.weather == "clear") or (
        time == "sunset" and asked.weather in (None, "clear")
    )
    return Outside(prompt, "", time, asked.weather) if asked.outdoors and is_sunny else None


def derive(prompt: str, own_words: str = "") -> Outside:
    """The outside of the room in `prompt`.

    `own_words` replace that, but keep any hour or weather they leave open.
    """
    asked = read(prompt)
    if not own_words and asked.outdoors:
        own_words = prompt
    phrases = [own_words or LANDSCAPES[asked.landscape or "meadow"]]
    own = read(phrases[0])
    time = own.time or asked.time or "day"
    weather = own.weather or asked.weather
    if weather == "clear" and own.weather is None and time != (asked.time or time):
        weather = None  # "sunlit" says nothing about the artist's night
    if own.time is None:
        phrases.append(HOURS[time])
    if own.weather is None and (weather or time == "day"):
        phrases.append(WEATHERS[weather or "clear"])
    inside = ["a room" if asked.outdoors else under_a_roof(prompt)]
    if time in ("dusk", "night"):
        inside.append("at night, lit by lamps")
    return Outside(" ".join(phrases), ", ".join(inside), time, weather)
