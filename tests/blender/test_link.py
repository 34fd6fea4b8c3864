"""How the add-on finds, starts and leaves a backend."""

import socket
import sys

import bpy
import psutil
import pytest
from support import wait_until


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("gpu-box", "gpu-box:8765"),
        (" gpu-box : 9000\n", "gpu-box:9000"),
        ("http://GPU-box:9000/", "gpu-box:9000"),
        ("https://gpu-box", "gpu-box:443"),
        ("::1", "[::1]:8765"),
        ("http://[::1]:9000/", "[::1]:9000"),
    ],
)
def test_addresses_as_they_get_pasted(addon, text, want):
    assert str(addon("link.client").Address.parse(text)) == want


@pytest.mark.parametrize("text", ["host:port", "ftp://host", "http://", "host:99999"])
def test_what_is_no_address_is_named(addon, text):
    with pytest.raises(addon("link").Problem, match="not a backend address"):
        addon("link.client").Address.parse(text)


def test_the_environment_names_the_backend_and_its_token(scene, server, monkeypatch, tmp_path):
    monkeypatch.setenv("PANFUSION_HOME", str(tmp_path))
    monkeypatch.setenv("PANFUSION_URL", f" localhost:{server.port}/ ")
    with pytest.raises(RuntimeError, match="refused the token"):
        bpy.ops.panfusion.generate(prompt="a beach", size=64)
    monkeypatch.setenv("PANFUSION_TOKEN", server.token)
    bpy.ops.panfusion.generate(prompt="a beach", size=64)
    assert scene.world.name == "a beach"


def test_a_named_backend_that_is_down_is_an_error(scene, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PANFUSION_URL", f"127.0.0.1:{unused.getsockname()[1]}")
        with pytest.raises(RuntimeError, match="No backend answers"):
            bpy.ops.panfusion.generate(prompt="a beach")


def test_the_network_needs_online_access(addon, monkeypatch):
    monkeypatch.setattr(addon("link.client").Client, "fetch", lambda *_, **__: pytest.fail("it went online"))
    with pytest.raises(addon("link").Problem, match="Allow Online Access"):
        next(addon("link.generation").Backend("gpu-box.invalid", online=False).connect())


def test_a_backend_is_started_when_none_runs_and_again_after_it_dies(addon, scene, monkeypatch, tmp_path):
    monkeypatch.setenv("PANFUSION_HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONHOME", str(tmp_path))  # as Blender may set it; a child that kept it could not start
    local = addon("link.local")
    bpy.ops.panfusion.generate(prompt="a beach", size=64)
    (first,) = local._children
    first.kill()
    first.wait()
    bpy.ops.panfusion.generate(prompt="a forest", size=64)
    assert scene.world.name == "a forest"
    (second,) = local._children
    local.stop()
    assert not psutil.pid_exists(second.pid)
    assert list((tmp_path / "backends").iterdir()) == []


def test_a_backend_that_cannot_start_gives_its_last_words(addon, monkeypatch, tmp_path):
    monkeypatch.setenv("PANFUSION_HOME", str(tmp_path))
    generation = addon("link.generation")
    broken = generation.Generation(generation.Backend(program=sys.executable), {"prompt": "a beach"}, None)
    with pytest.raises(addon("link").Problem, match=r"did not start: .*can't open file"):
        wait_until(broken.tick)


def test_cancelling_stops_the_job_on_the_backend(addon, server, monkeypatch):
    generation, client, replies = addon("link.generation"), addon("link.client").Client, []
    call = client.call
    monkeypatch.setattr(client, "call", lambda *args, **kw: replies.append(call(*args, **kw)) or replies[-1])
    running = generation.Generation(generation.Backend(server.url), {"prompt": "a beach", "steps": 500}, None)
    wait_until(lambda: running.tick() or running.progress > 0)
    running.cancel()
    assert server.job(replies[-1]["id"])["state"] == "cancelled"
