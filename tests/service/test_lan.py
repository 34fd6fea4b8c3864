"""A backend and a laptop on a private network, with real multicast between them."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from network import two_hosts
from support import COMMAND

import build_addon

pytestmark = pytest.mark.slow


def test_a_laptop_finds_the_backend_and_only_its_pairing_gets_in(tmp_path, monkeypatch):
    monkeypatch.setenv("PANFUSION_HOME", str(tmp_path))
    # The laptop has no packages but those that the add-on brings.
    manifest = tomllib.loads((build_addon.SOURCE / "blender_manifest.toml").read_text())
    wheels = os.pathsep.join(str(build_addon.fetch_wheel(name)) for name in manifest["wheels"])
    with two_hosts() as (box, laptop):

        def on(host, *command, **options):
            return subprocess.run(
                [*host, *command], capture_output=True, text=True, timeout=120, **options
            )

        def curl(host, url, *options):
            return on(
                host,
                "curl",
                "--silent",
                "--noproxy",
                "*",
                "--write-out",
                " %{http_code}",
                *options,
                url,
            ).stdout

        servers = [
            subprocess.Popen(
                [*box, *COMMAND, "serve", *options],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            for options in (["--lan"], ["--port", "8000"])
        ]
        try:
            logs = "".join(server.stdout.readline() for server in servers)
            pairing = on(box, *COMMAND, "pair", check=True).stdout
            result = on(
                laptop,
                sys.executable,
                Path(__file__).with_name("laptop.py"),
                input=pairing,
                env=os.environ | {"PYTHONPATH": wheels},
            )
            trusting = ("--cacert", tmp_path / "lan/certificate.pem")
            url = "https://10.77.0.1:8765/v1/status"
            assert curl(laptop, url, *trusting).endswith("401")
            assert curl(laptop, url, *trusting, "--header", "Host: rebound.example").endswith("400")
            assert curl(laptop, url.replace("https", "http")).endswith("000")
            assert curl(laptop, "http://10.77.0.1:8000/v1/status").endswith("000")
            assert curl(box, "http://127.0.0.1:8000/v1/status").endswith("401")
        finally:
            for server in servers:
                server.terminate()
                logs += server.communicate(timeout=60)[0]

    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["found"] == ["10.77.0.1:8765", "CPU", "starter", True]
    assert report["paired"] == report["at the found address"] == "starter"
    assert "not the backend that you paired with" in report["another certificate"]
    assert "refused the token" in report["another token"]
    assert pairing.strip().rpartition(".")[2] not in logs
    assert {(tmp_path / "lan" / name).stat().st_mode & 0o777 for name in ("token", "key.pem")} == {
        0o600
    }
