import base64
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from support import COMMAND, box_distances, npy_bytes, read_exr

from panfusion.formats.export import encode_exr

# Runs the command with torch out of reach, so a refusal proves that no model was loaded.
WITHOUT_TORCH = [
    sys.executable,
    "-c",
    "import sys; sys.modules['torch'] = None; import panfusion_backend.cli as c; c.main()",
]


def test_generate_writes_the_exr_that_the_service_gives(tmp_path, server):
    prompt = 'a "sunlit" loft, 日当たり ☀'
    output = tmp_path / "mon ciel é.exr"
    layout = npy_bytes(box_distances(64))
    (tmp_path / "room.npy").write_bytes(layout)
    options = [
        "--layout",
        tmp_path / "room.npy",
        "--seed",
        "7",
        "--size",
        "512",
        "--steps",
        "4",
        "--views",
        "-o",
        output,
    ]
    result = subprocess.run(
        [*COMMAND, "generate", prompt, *options], capture_output=True, encoding="utf-8", check=True
    )
    assert "Generating" in result.stderr
    assert "Warning" not in result.stderr
    assert "leak" not in result.stderr
    pixels, header = read_exr(output.read_bytes())
    assert pixels.shape == (256, 512, 3)
    assert np.isfinite(pixels).all()
    assert [header[f"panfusion:{key}"] for key in ("prompt", "seed", "model")] == [
        prompt,
        "7",
        "starter",
    ]
    assert (
        json.loads(header["panfusion:settings"]).items()
        >= {"steps": 4, "views": True, "layout": True}.items()
    )
    assert sorted(file.name for file in tmp_path.iterdir()) == [output.name, "room.npy"]

    def served(seed):
        job = server.submit(
            prompt=prompt,
            seed=seed,
            size=512,
            steps=4,
            views=True,
            layout=base64.b64encode(layout).decode(),
        )
        assert server.ended(job)["state"] == "done"
        return server.http.get(f"jobs/{job}/result").content

    assert served(7) == output.read_bytes()
    assert not np.allclose(read_exr(served(8))[0], pixels, atol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([""], "prompt: it is empty"),
        ([" \t\n"], "prompt: it is empty"),
        (["x" * 3000], "2000 characters"),
        (["a loft", "--layout", "square.npy"], "2:1"),
        (["a loft", "--layout", "absent.exr"], "absent.exr: No such file"),
        (["a loft", "--layout", "cut.exr"], "cut.exr: the file is damaged"),
        (["a loft", "--layout", "."], "cannot read ."),
        (["a loft", "--layout", "room.exr", "-o", "room.exr"], "it is the layout"),
        (["a loft", "--layout", "room.exr", "-o", "absent/../room.exr"], "it is the layout"),
        (["a loft", "-o", "absent/out.exr"], "cannot write absent"),
        (["a loft", "-o", "square.npy/out.exr"], "cannot write square.npy"),
        (["a loft", "-o", "."], "it is a folder"),
        (["a loft", "-o", "out.gif"], "must end in .exr"),
        (["a loft", "--size", "100000"], "size:"),
        (["a loft", "--size", "big"], "--size"),
        (["a loft", "--seed", "-1"], "seed:"),
        (["a loft", "--guidance", "nan"], "guidance:"),
        (["a loft", "--model", "./absent"], "no model folder"),
        (["a loft", "--model", "panfusion"], "on no hub"),
        (["a loft", "--model", "cut.exr"], "cut.exr: it is cut off"),
        (["a loft", "--lora", "absent.safetensors:0.5"], "absent.safetensors: No such file"),
        (["a loft", "--mask", "square.npy"], "give the panorama"),
        (["a loft", "--photo", "cut.exr"], "field of view"),
        (["a loft", "--image", "square.npy"], "square.npy: it is not an EXR"),
        (["a loft", "--strength", "0.5"], "needs an image"),
    ],
)
def test_bad_input_gets_one_line_before_any_model_loads(tmp_path, arguments, cause):
    (tmp_path / "square.npy").write_bytes(npy_bytes(np.ones((8, 8))))
    (tmp_path / "room.exr").write_bytes(npy_bytes(np.ones((8, 16))))
    (tmp_path / "cut.exr").write_bytes(
        encode_exr(np.random.default_rng(0).random((8, 16, 3)), {})[:-200]
    )
    command = [*WITHOUT_TORCH, "generate", "-o", "out.exr", *arguments]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode != 0
    assert len((result.stdout + result.stderr).splitlines()) == 1
    assert cause in result.stderr
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.slow
def test_a_name_that_the_outputs_code_page_lacks_is_no_failure(tmp_path):
    (tmp_path / "sky.exr").write_bytes(encode_exr(np.full((32, 64, 3), 2), {}))
    command = [*COMMAND, "enhance", "sky.exr", "-o", "空 é.exr"]
    result = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True
    )
    assert (result.returncode, result.stdout.decode("cp1252").strip()) == (0, r"\u7a7a é.exr")
    assert b"leak" not in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere file names are always Unicode")
def test_a_name_that_the_locale_cannot_hold_is_refused_in_one_line(tmp_path):
    (tmp_path / "list.txt").write_text("a café", "utf-8")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    result = subprocess.run(
        [*COMMAND, "batch", "list.txt", "-o", "out"],
        cwd=tmp_path,
        env=ascii_only,
        capture_output=True,
    )
    assert result.stderr.startswith(b"panfusion: list.txt, line 1: this locale has no file name")


def test_a_port_in_use_is_named(server):
    result = subprocess.run(
        [*WITHOUT_TORCH, "serve", "--port", str(server.port)], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert result.stderr.startswith(f"panfusion: cannot listen on port {server.port}")
    assert server.record.exists()
