"""Finds the backends that announce themselves on the network.

zeroconf needs a lasting thread, which Blender does not support. So this sends a one-shot multicast
DNS query (RFC 6762, section 5.1), which is answered directly. dnspython, a wheel inside the add-on,
writes and reads the packets.
"""

import socket
import time
from contextlib import suppress
from dataclasses import dataclass

from .client import Address
from .steps import Progress, Steps, in_thread

GROUP = ("224.0.0.251", 5353)
SERVICE = "_panfusion._tcp.local."
REPEAT = 1.1  # seconds after which the question is asked again, in case it was lost
MAX_PACKET = 9000  # bytes, as in RFC 6762


@dataclass(frozen=True)
class Found:
    """What a backend says of itself.

    Anyone on the network can say anything, so only pairing proves it.
    """

    address: Address
    name: str
    device: str
    model: str
    fingerprint: str


def _question() -> bytes:
    import dns.message  # only now, so that Blender starts without it

    return dns.message.make_query(SERVICE, "PTR", flags=0).to_wire()


def _read_answer(packet: bytes, host: str) -> Found | None:
    """None for whatever is not a backend's answer."""
    import dns.message

    with suppress(dns.exception.DNSException, KeyError, ValueError):
        # Multicast DNS shortens names in records where plain DNS may not. Those records are
        # skipped.
        message = dns.message.from_wire(packet, continue_on_error=True)
        records = [record for records in message.answer + message.additional for record in records]
        texts = [
            text
            for record in records
            if record.rdtype == dns.rdatatype.TXT
            for text in getattr(record, "strings", ())
        ]
        facts = dict(text.decode("utf-8", "replace").partition("=")[::2] for text in texts)
        return Found(
            Address(host, int(facts["port"])),
            facts["name"],
            facts["device"],
            facts["model"],
            facts["fingerprint"],
        )
    return None


def _interfaces() -> set[str]:
    """The default network card, and any other that this computer's name stands for."""
    with suppress(OSError):
        return {"0.0.0.0", *socket.gethostbyname_ex(socket.gethostname())[2]}
    return {"0.0.0.0"}


def discover(seconds: float = 2) -> Steps[list[Found]]:
    interfaces = yield from in_thread(_interfaces)
    question = yield from in_thread(_question)
    found: dict[tuple[str, int], Found] = {}
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as asker:
        asker.setblocking(False)
        start = time.monotonic()
        times_asked = 0
        while (passed := time.monotonic() - start) < seconds:
            if passed >= REPEAT * times_asked:
                times_asked += 1
                for interface in interfaces:
                    with suppress(OSError):
                        asker.setsockopt(
                            socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(interface)
                        )
                        asker.sendto(question, GROUP)
            with suppress(OSError):  # nothing has come
                packet, (host, _) = asker.recvfrom(MAX_PACKET)
                if backend := _read_answer(packet, host):
                    found[backend.fingerprint, backend.address.port] = backend
            yield Progress("Searching the network", passed / seconds)
    return list(found.values())
