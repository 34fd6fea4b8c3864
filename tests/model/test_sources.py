"""Models from elsewhere: a hub, and plain Stable Diffusion folders."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from diffusers import AutoencoderKL, StableDiffusionPipeline
from support import COMMAND, read_exr

from panfusion import STARTER, PanFusionPipeline

FILES = {path.relative_to(STARTER).as_posix(): path.read_bytes() for path in STARTER.rglob("*.*")}
COMMIT = "a" * 40


class Hub(BaseHTTPRequestHandler):
    """Serves the starter as studio/lofts, with as much of the hub's interface as a download needs."""

    def do_HEAD(self):
        path = self.path.partition("?")[0]
        if "/resolve/" in path:
            body = FILES.get(path.split("/resolve/")[1].partition("/")[2])
        elif "/tree/" in path:
            entries = [(name, len(data), hashlib.sha1(data).hexdigest()) for name, data in FILES.items()]
            body = json.dumps(
                [{"type": "file", "path": p, "size": size, "oid": oid} for p, size, oid in entries]
            ).encode()
        else:
            body = json.dumps(
                {"id": "studio/lofts", "sha": COMMIT, "siblings": [{"rfilename": f} for f in FILES]}
            ).encode()
        body = body if "studio/lofts" in path else None
        self.send_response(404 if body is None else 200)
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", hashlib.sha1(body or b"").hexdigest())
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        return body or b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


def test_a_model_with_an_adapter_loads_by_its_hub_id(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        local = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
        command = [
            *COMMAND,
            "generate",
            "a loft",
            "--model",
            "studio/lofts",
            "--steps",
            "1",
            "-o",
            tmp_path / "loft.exr",
        ]
        result = subprocess.run(command, env=os.environ | local, stderr=sys.stderr)
        hub.shutdown()
    assert result.returncode == 0
    header = read_exr((tmp_path / "loft.exr").read_bytes())[1]
    assert (header["panfusion:model"], json.loads(header["panfusion:settings"])["views"]) == ("studio/lofts", True)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_stable_diffusion_folder_runs_as_the_panorama_branch_alone(standins, starter, tmp_path):
    base = standins / "base"
    unet, scheduler = (
        type(starter.unet).from_pretrained(base / "unet"),
        type(starter.scheduler).from_pretrained(base / "scheduler"),
    )
    parts = AutoencoderKL.from_pretrained(base / "vae"), starter.text_encoder, starter.tokenizer, unet, scheduler
    StableDiffusionPipeline(*parts, None, None, requires_safety_checker=False).save_pretrained(tmp_path)
    pipe = PanFusionPipeline.from_pretrained(tmp_path)
    assert pipe.adapter is None
    assert pipe("a loft", width=256, num_inference_steps=2).images[0].size == (256, 128)
