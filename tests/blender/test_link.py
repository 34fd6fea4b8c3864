"""How the add-on finds, starts and leaves a backend."""

import json
import socket
import sys
from types import SimpleNamespace

import bpy
import psutil
import pytest
import sets
from sets import MODULE
from support import drive, is_alive, wait_until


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


def test_the_network_needs_online_access_and_a_pairing(addon, monkeypatch):
    monkeypatch.setattr(
        addon("link.client").Client, "_connect", lambda *_: pytest.fail("it went online")
    )
    for online, cause in ((False, "Allow Online Access"), (True, "pairing string")):
        with pytest.raises(addon("link").Problem, match=cause):
            drive(
                addon("link.generation")
                .Backend("gpu-box.invalid", "secret", online=online)
                .connect()
            )


@pytest.mark.parametrize(
    ("status", "older"),
    [({"api": 3, "oldest_api": 1}, "backend"), ({"api": 9, "oldest_api": 8}, "add-on")],
)
def test_versions_that_do_not_fit_say_so(addon, monkeypatch, status, older):
    client = addon("link.client")
    answer = json.dumps({"name": "panfusion", "version": "7.7", "device": "CPU"} | status)
    monkeypatch.setattr(client.Client, "fetch", lambda *_, **__: answer)
    with pytest.raises(
        addon("link").Problem, match=rf"7\.7, does not fit this add-on\. Update the {older}"
    ):
        client.Client(client.Address("127.0.0.1", 1)).check()


@pytest.mark.slow
def test_a_backend_is_started_when_none_runs_and_again_after_it_dies(
    addon, scene, monkeypatch, tmp_path
):
    monkeypatch.setenv("PANFUSION_HOME", str(tmp_path))
    # As Blender may set it; a child that kept it could not start.
    monkeypatch.setenv("PYTHONHOME", str(tmp_path))
    local = addon("link.local")
    bpy.ops.panfusion.generate(prompt="a beach", size=64)
    local._started[-1].kill()
    bpy.ops.panfusion.generate(prompt="a forest", size=64)
    assert scene.world.name == "a forest"
    second = psutil.Process(local._started[-1].pid)
    family = [second, *second.children()]
    bpy.ops.preferences.addon_disable(module=MODULE)
    try:
        wait_until(lambda: not any(map(is_alive, family)), 20)
    finally:
        bpy.ops.preferences.addon_enable(module=MODULE)
    assert list((tmp_path / "backends").iterdir()) == []


def test_a_backend_that_cannot_start_gives_its_last_words(addon, monkeypatch, tmp_path):
    monkeypatch.setenv("PANFUSION_HOME", str(tmp_path))
    with pytest.raises(addon("link").Problem, match=r"did not start: .*can't open file"):
        drive(addon("link.generation").Backend(program=sys.executable).connect())


def test_a_job_shows_previews_and_opening_another_file_cancels_it(
    addon, scene, server, monkeypatch
):
    generation = addon("link.generation")
    activity = addon("activity").activity
    client = drive(generation.Backend(server.url).connect())
    seen = []
    followed = []
    follow = generation._follow
    monkeypatch.setattr(
        generation, "_follow", lambda to, job: followed.append(job.id) or follow(to, job)
    )
    activity.needs_scene = True
    activity.steps = generation.generate(client, {"prompt": "a beach", "steps": 500})
    drive(
        activity.steps,
        lambda progress: progress and progress.picture is not None and not seen.append(progress),
    )
    assert (seen[0].message, seen[0].picture.shape) == ("Generating", (128, 256, 3))
    bpy.ops.wm.read_homefile(use_empty=True)
    assert activity.steps is None
    assert server.ended(followed[0])["state"] == "cancelled"


def test_the_model_is_unloaded_before_a_render(scene, server):
    bpy.ops.panfusion.generate(prompt="a beach", size=64)
    assert server.http.get("status").json()["loaded"]
    sets.camera((0, 0, 0))
    sets.render(4, 4, 1)
    assert not server.http.get("status").json()["loaded"]


def test_a_gpu_backend_with_no_model_asks_the_artist_and_gives_a_script_the_starter(
    addon, server, monkeypatch
):
    """This backend has no GPU, so its answers are made those of one that has."""
    requests = addon("jobs.requests")
    generation = addon("link.generation")
    client = drive(generation.Backend(server.url).connect())
    generate = generation.generate
    monkeypatch.setattr(
        generation, "generate", lambda to, it: generate(to, {"model": "diffusion360"} | it)
    )
    monkeypatch.setattr(
        type(client),
        "models",
        lambda _: [SimpleNamespace(default=True, installed=False, kind="depth")],
    )
    request = {"prompt": "a beach", "steps": 1, "size": 64}
    with pytest.raises(
        addon("link").NeedsDownload, match=r"Diffusion360 \(5.2 GB; licence: Apache"
    ):
        drive(requests.send(client, request, download=False, can_ask=True))
    assert (
        drive(requests.send(client, request, download=False, can_ask=False)).header["model"]
        == "starter"
    )
