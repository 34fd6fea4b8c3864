"""Finds the backends that announce themselves on the network.

Blender has no zeroconf, and an artist's laptop has no backend that could lend it one. So this asks the single
question that it needs as a one-shot multicast DNS query (RFC 6762, section 5.1), which is answered directly.
"""

import socket
import struct
import time
from contextlib import suppress
from dataclasses import dataclass

from .client import Address
from .steps import Progress, Steps, aside

GROUP = ("224.0.0.251", 5353)
QUESTION = struct.pack(">6H", 0x5046, 0, 1, 0, 0, 0) + b"\x0a_panfusion\x04_tcp\x05local\0" + struct.pack(">2H", 12, 1)
_TEXT = 16  # the type of record that holds a backend's facts


@dataclass(frozen=True)
class Found:
    """What a backend says of itself. Anyone on the network can say anything, so only pairing proves it."""

    address: Address
    name: str
    device: str
    model: str
    fingerprint: str


def _after_name(packet: bytes, at: int) -> int:
    while 0 < packet[at] < 0xC0:
        at += 1 + packet[at]
    return at + (2 if packet[at] else 1)


def _facts(packet: bytes) -> dict[str, str]:
    questions, *records = struct.unpack_from(">4H", packet, 4)
    at, facts = 12, {}
    for _ in range(questions):
        at = _after_name(packet, at) + 4
    for _ in range(sum(records)):
        kind, _, _, size = struct.unpack_from(">HHIH", packet, at := _after_name(packet, at))
        data, at = packet[at + 10 : at + 10 + size], at + 10 + size
        while kind == _TEXT and data:
            key, _, value = data[1 : 1 + data[0]].decode("utf-8", "replace").partition("=")
            facts[key], data = value, data[1 + data[0] :]
    return facts


def _cards() -> set[str]:
    """The default network card, and any other that this computer's name stands for."""
    with suppress(OSError):
        return {"0.0.0.0", *socket.gethostbyname_ex(socket.gethostname())[2]}
    return {"0.0.0.0"}


def discover(seconds: float = 2) -> Steps[list[Found]]:
    found, cards = {}, (yield from aside(_cards))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as asker:
        asker.setblocking(False)
        start, asked = time.monotonic(), 0
        while (passed := time.monotonic() - start) < seconds:
            if passed >= 1.1 * asked:  # once more, in case the first was lost
                asked += 1
                for card in cards:
                    with suppress(OSError):
                        asker.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(card))
                        asker.sendto(QUESTION, GROUP)
            with suppress(OSError, ValueError, IndexError, KeyError, struct.error):
                packet, (host, _) = asker.recvfrom(9000)
                facts = _facts(packet)
                about = (facts[key] for key in ("name", "device", "model", "fingerprint"))
                found[facts["fingerprint"], facts["port"]] = Found(Address(host, int(facts["port"])), *about)
            yield Progress("Searching the network", passed / seconds)
    return list(found.values())
