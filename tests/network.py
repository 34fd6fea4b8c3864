"""Hosts on a private network of their own, made of Linux network namespaces.

They can reach nothing else.
"""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import pytest


def ip(*arguments):
    subprocess.run(["ip", *arguments], check=True, capture_output=True)


@contextmanager
def two_hosts():
    """Gives the command prefixes that run a program on 10.77.0.1 and on 10.77.0.2."""
    names = [f"panfusion-{os.getpid()}-{number}" for number in (1, 2)]
    if (
        not shutil.which("ip")
        or subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode
    ):
        pytest.skip("needs iproute2 and the right to make network namespaces")
    with ExitStack() as stack:
        stack.callback(ip, "netns", "delete", names[0])
        ip("netns", "add", names[1])
        stack.callback(ip, "netns", "delete", names[1])
        ip(
            "-n",
            names[0],
            "link",
            "add",
            "lan",
            "type",
            "veth",
            "peer",
            "name",
            "lan",
            "netns",
            names[1],
        )
        for number, name in enumerate(names, 1):
            ip("-n", name, "address", "add", f"10.77.0.{number}/24", "dev", "lan")
            for card in ("lo", "lan"):
                ip("-n", name, "link", "set", card, "up")
            ip("-n", name, "route", "add", "224.0.0.0/4", "dev", "lan")
        yield [["ip", "netns", "exec", name] for name in names]
