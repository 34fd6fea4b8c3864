"""Counts how often the hour and the weather are read rightly from prompts.tsv. It prints each miss.

python -m benchmarks.outside
"""

import csv
from collections import Counter
from pathlib import Path

from panfusion.prompts.outside import derive


def main() -> None:
    right: Counter[tuple[str, str]] = Counter()
    asked: Counter[tuple[str, str]] = Counter()
    with Path(__file__).with_name("prompts.tsv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t"):
            outside = derive(row["prompt"])
            for fact, got in (("time", outside.time), ("weather", outside.weather or "clear")):
                if row[fact]:
                    asked[row["wording"], fact] += 1
                    right[row["wording"], fact] += got == row[fact]
                    if got != row[fact]:
                        print(f"{row['prompt']}: {got}, not {row[fact]}")
    for (wording, fact), count in asked.items():
        print(f"| {wording} | {fact} | {right[wording, fact]} of {count} |")


if __name__ == "__main__":
    main()
