"""What an artist's computer does, with the add-on's own code: search, and then generate with a
pairing string.
"""

# ruff: noqa: E402
import json
import sys
from pathlib import Path

sys.path[:0] = [
    str(Path(__file__).parent.parent),
    str(Path(__file__).parent.parent.parent / "blender_addon"),
]
from link import Problem, discovery, generation
from support import drive, wait_until

pairing = sys.stdin.read()
report = {}
(found,) = wait_until(lambda: drive(discovery.discover(1)), 30)
report["found"] = [str(found.address), found.device, found.model, found.fingerprint in pairing]
attempts = {
    "paired": {"pairing": f" '{pairing[:40]}\n{pairing[40:]}' "},
    "at the found address": {
        "pairing": pairing.replace("10.77.0.1", "10.77.0.9"),
        "address": str(found.address),
    },
    "another certificate": {"pairing": pairing.replace(found.fingerprint, "0" * 64)},
    "another token": {"pairing": pairing.strip() + "x"},
}
for name, settings in attempts.items():
    try:
        client = drive(generation.Backend(online=True, **settings).connect())
        report[name] = drive(
            generation.generate(client, {"prompt": "a beach", "steps": 1, "size": 64})
        ).header["model"]
    except Problem as problem:
        report[name] = str(problem)
print(json.dumps(report))
