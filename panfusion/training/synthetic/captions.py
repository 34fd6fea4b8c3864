"""Captions in everyday wording."""

from random import Random

from ...prompts import wording
from .subject import Subject


def _light_phrases(rng: Random, subject: Subject) -> tuple[list[str], set[str]]:
    both = wording.TIME_AND_WEATHER.get(f"{subject.time} {subject.weather}")
    if both and rng.random() < 0.35:
        return [rng.choice(both)], {subject.time, subject.weather}
    phrases = []
    said = set()
    # People leave out what they take for granted, so a prompt that is silent should get a fine day.
    if subject.time != "day" or rng.random() < 0.45:
        phrases.append(rng.choice(wording.TIMES[subject.time]))
        said.add(subject.time)
    usual = subject.weather == "clear" or (
        subject.indoors and (subject.weather == "cloudy" or subject.time != "day")
    )
    chance = 0.8 if subject.weather == "cloudy" else 0.97  # that the caption mentions the weather
    if rng.random() < (0.35 if usual else chance):
        phrases.append(rng.choice(wording.WEATHERS[subject.weather]))
        said.add(subject.weather)
    return phrases, said


def caption(rng: Random, subject: Subject) -> tuple[str, set[str]]:
    """A caption, and the facts that it states."""
    phrases, said = _light_phrases(rng, subject)
    if subject.walls and rng.random() < (0.5 if subject.walls in ("white", "beige") else 0.93):
        phrases.append(
            rng.choice(wording.WALL_PHRASES).format(rng.choice(wording.COLORS[subject.walls]))
        )
        said.add(subject.walls)
    decoy = rng.choice(rng.choice(list(wording.COLORS.values())))  # a colour that is not the walls'
    if rng.random() < 0.3:
        extra = rng.choice(wording.INDOOR_EXTRAS if subject.indoors else wording.OUTDOOR_EXTRAS)
        phrases.append(extra.format(decoy))
    phrases += [word + "+" for word in rng.sample(wording.ADJECTIVES, rng.choice([0, 0, 1, 1, 2]))]
    rng.shuffle(phrases)

    kind = "room" if subject.indoors else "outdoors"
    if said and not subject.indoors and rng.random() < 0.06:
        noun = rng.choice(["sky", "scene", "light"])
    else:
        place = kind if rng.random() < 0.15 else subject.place
        noun = rng.choice(wording.PLACES[place])
        said |= {kind, place}

    before = [phrase[:-1] for phrase in phrases if phrase.endswith("+")]
    opening = rng.choice(wording.OPENINGS).format(f"{decoy} {rng.choice(wording.THINGS)}")
    parts = [" ".join([opening, *before, noun]).strip()]
    parts += [phrase for phrase in phrases if not phrase.endswith("+")]
    if rng.random() < 0.3:
        rng.shuffle(parts)
    styles = rng.sample(wording.STYLES, rng.choice([0, 0, 0, 1, 2, 5]))
    return ", ".join([rng.choice([" ", " ", ", "]).join(parts), *styles]), said
