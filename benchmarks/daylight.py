"""Whether the starter's panoramas have the light that their prompts ask for.

    python -m benchmarks.daylight [--seeds 100] [--quality draft]

Each seed paints one of the places below, in each kind of weather, and one room by day.
"""

import argparse
import json
from itertools import cycle

import numpy as np
from panfusion_backend.tasks.requests import GenerateRequest
from panfusion_backend.tasks.result import Result
from panfusion_backend.tasks.runner import Runner

from panfusion.imaging import sphere
from panfusion.imaging.color import LUMA
from panfusion.models.store import ModelSpec

PLACES = ("meadow", "beach", "forest", "city street", "desert", "mountain valley", "snow field")
ROOMS = ("living room", "bedroom", "kitchen", "office", "hall")
WEATHERS = ("a sunny {}", "an overcast {}", "a {} in fog")


def share_of(kind: str, result: Result) -> float:
    lights = json.loads(result.header["lights"])["lights"]
    return sum(light["share"] for light in lights if light["kind"] == kind)


def brightest_share(radiance: np.ndarray) -> float:
    """The share of the light that is in the brightest 2% of the sphere."""
    grey = (radiance @ LUMA).ravel()
    order = np.argsort(-grey)
    areas = sphere.solid_angles(len(radiance)).repeat(radiance.shape[1])[order]
    fluxes = grey[order] * areas
    return float(fluxes[areas.cumsum() < 0.02 * 4 * np.pi].sum() / fluxes.sum())


def _spread(shares: list[float]) -> str:
    low, middle, high = np.percentile(shares, [10, 50, 90])
    return f"{middle:.0%} (eight in ten have {low:.0%} to {high:.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--quality", default="draft")
    args = parser.parse_args()
    runner = Runner(ModelSpec(name="starter"))

    def paint(pattern: str, places: tuple[str, ...]) -> list[Result]:
        results = []
        for seed, place in zip(range(args.seeds), cycle(places)):
            prompt = pattern.format(place)
            request = GenerateRequest(prompt=prompt, seed=seed, quality=args.quality, size=512)
            results.append(runner.run(request))
        return results

    for pattern in WEATHERS:
        shares = [share_of("sun", result) for result in paint(pattern, PLACES)]
        print(f"{pattern}: {np.count_nonzero(shares)} have a sun, with {_spread(shares)}")
    rooms = paint("a {} by day", ROOMS)
    firsts = [json.loads(room.header["lights"])["lights"][:1] for room in rooms]
    by_window = sum(light["kind"] == "window" for first in firsts for light in first)
    print(f"rooms by day: in {by_window} a window is the strongest light")
    print(f"  listed windows: {_spread([share_of('window', room) for room in rooms])}")
    print(f"  the brightest 2%: {_spread([brightest_share(room.radiance) for room in rooms])}")


if __name__ == "__main__":
    main()
