"""What serving the network takes: a certificate, a lasting token, and an announcement."""

import datetime
import hashlib
import ipaddress
import os
import secrets
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from filelock import FileLock
from zeroconf import ServiceInfo, Zeroconf

from panfusion.runtime.files import write
from panfusion.runtime.home import home

SERVICE = "_panfusion._tcp.local."


def names() -> list[str]:
    name = socket.gethostname().lower()
    return sorted({"localhost", name, name.partition(".")[0], name.partition(".")[0] + ".local"})


def addresses() -> list[str]:
    """This computer's IPv4 addresses, with loopback last."""
    up = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    cards = (card for name, card in psutil.net_if_addrs().items() if name in up)
    found = [one.address for card in cards for one in card if one.family == socket.AF_INET]
    return sorted(
        found,
        key=lambda address: (address.startswith("127."), address.startswith(("169.254.", "172."))),
    )


@dataclass(frozen=True)
class Identity:
    certificate: Path
    key: Path
    token: str = field(repr=False)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(ssl.PEM_cert_to_DER_cert(self.certificate.read_text())).hexdigest()

    def pairing(self, host: str, port: int) -> str:
        return f"panfusion://{f'[{host}]' if ':' in host else host}:{port}#{self.fingerprint}.{self.token}"


def _certify(certificate: Path, key_file: Path) -> None:
    key = ec.generate_private_key(ec.SECP256R1())
    now = datetime.datetime.now(datetime.UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "PanFusion backend")])
    hosts: list[x509.GeneralName] = [x509.DNSName(name) for name in names() if name.isascii()]
    hosts += [x509.IPAddress(ipaddress.ip_address(address)) for address in addresses()]
    valid = now - datetime.timedelta(days=2), now + datetime.timedelta(days=7300)
    builder = x509.CertificateBuilder(
        subject, subject, key.public_key(), x509.random_serial_number(), *valid
    )
    signed = builder.add_extension(x509.SubjectAlternativeName(hosts), critical=False).sign(
        key, hashes.SHA256()
    )
    pem = serialization.Encoding.PEM
    write(
        key_file,
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
        private=True,
    )
    write(certificate, signed.public_bytes(pem))


def identity(*, renew: bool = False) -> Identity:
    """This user's, made at the first need. `renew` changes the token."""
    folder = home() / "lan"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    certificate = folder / "certificate.pem"
    key = folder / "key.pem"
    token = folder / "token"
    with FileLock(folder / "lock"):
        if not (certificate.exists() and key.exists()):
            _certify(certificate, key)
        if renew or not token.exists():
            write(token, secrets.token_urlsafe(24).encode(), private=True)
    return Identity(
        certificate, key, os.environ.get("PANFUSION_TOKEN", "").strip() or token.read_text().strip()
    )


@contextmanager
def announced(port: int) -> Iterator[Callable[[dict[str, str]], None]]:
    """Gives a function that announces the backend with some facts, or brings them up to date."""
    label = f"{socket.gethostname().partition('.')[0][:40]}-{port}"
    reachable = [address for address in addresses() if not address.startswith("127.")]
    said: list[dict[str, str]] = []
    with Zeroconf() as zeroconf:

        def announce(facts: dict[str, str]) -> None:
            if said[-1:] != [facts]:
                properties = {key: value[:64] for key, value in facts.items()}
                options = {
                    "properties": properties,
                    "server": f"{label}.local.",
                    "parsed_addresses": reachable,
                }
                info = ServiceInfo(SERVICE, f"{label}.{SERVICE}", port, **options)  # type: ignore[arg-type]
                zeroconf.update_service(info)
                said.append(facts)

        yield announce
