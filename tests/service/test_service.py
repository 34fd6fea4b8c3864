import base64
import http.client
import os
import subprocess
import sys
import threading

import httpx
import numpy as np
import psutil
import pytest
from panfusion_backend import jobs
from panfusion_backend.request import Request
from support import Server, npy_bytes, wait_until


def test_jobs_report_progress_and_can_be_cancelled(server):
    running, waiting = (server.submit(prompt="a beach", steps=500) for _ in range(2))
    last = server.submit(prompt="a beach", steps=2, size=64)
    wait_until(lambda: server.job(running)["progress"] > 0)
    assert [server.job(job)["state"] for job in (running, waiting)] == ["running", "queued"]
    assert server.http.get(f"jobs/{running}/result").status_code == 409
    for job in (waiting, running):
        assert server.http.post(f"jobs/{job}/cancel").json()["state"] == "cancelled"
    assert server.ended(last).items() >= {"state": "done", "progress": 1}.items()
    assert server.job(running)["progress"] < 1
    assert server.job(waiting)["progress"] == 0
    assert server.http.post(f"jobs/{last}/cancel").json()["state"] == "done"


def test_a_failed_job_gives_its_reason_and_the_next_one_runs(server):
    failed = server.ended(server.submit(prompt="a very long beach " * 50))
    assert failed["state"] == "failed"
    assert "tokens long" in failed["error"]
    assert server.ended(server.submit(prompt="a beach", steps=1, size=64))["state"] == "done"


@pytest.mark.parametrize(
    ("request_body", "cause"),
    [
        ({}, "prompt"),
        ({"prompt": " "}, "empty"),
        ({"prompt": "a loft", "size": 10**6}, "size"),
        ({"prompt": "a loft", "output": "elsewhere.exr"}, "output"),
        ({"prompt": "a loft", "layout": "%%%"}, "layout"),
        ({"prompt": "a loft", "layout": base64.b64encode(npy_bytes(np.ones((4, 4)))).decode()}, "2:1"),
    ],
)
def test_bad_requests_are_refused_with_the_cause(server, request_body, cause):
    response = server.http.post("jobs", json=request_body)
    assert response.status_code == 422
    assert cause in response.json()["detail"]


def test_only_this_user_on_this_machine_gets_in(server):
    assert server.http.get("status").json()["model"] == "starter"
    assert server.http.get("jobs/unknown").status_code == 404
    assert httpx.get(f"{server.url}/v1/status", trust_env=False).status_code == 401
    assert server.http.get("status", headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert server.http.get("status", headers={"Host": "rebound.example"}).status_code == 400
    assert server.token not in server.greeting
    assert os.name == "nt" or server.record.stat().st_mode & 0o077 == 0
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}


def test_a_huge_body_is_refused_unread(server):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
    connection.request("POST", "/v1/jobs", headers={"Authorization": f"Bearer {server.token}", "Content-Length": 2**40})
    assert connection.getresponse().status == 413
    connection.close()


def test_a_backend_ends_with_its_parent_and_takes_its_record_away():
    parent = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
    with Server("--parent", str(parent.pid)) as server:
        assert server.http.get("status").status_code == 200
        parent.kill()
        assert server.process.wait(60) == 0
        assert not server.record.exists()
    parent.communicate()


def test_the_queue_and_the_kept_results_are_bounded(tmp_path):
    class Gated:
        gate = threading.Event()

        def run(self, request, progress):
            self.gate.wait()
            return b"exr"

    queue, request = jobs.Jobs(Gated(), tmp_path), Request(prompt="a loft")
    first = queue.submit(request)
    wait_until(lambda: first.state == "running")
    try:
        waiting = [queue.submit(request) for _ in range(jobs.MAX_WAITING)]
        with pytest.raises(jobs.QueueFullError):
            queue.submit(request)
    finally:
        Gated.gate.set()
    wait_until(lambda: waiting[-1].state == "done")
    for _ in range(jobs.MAX_KEPT):
        wait_until(lambda job=queue.submit(request): job.state == "done")  # noqa: B008
    queue.close()
    assert queue.get(first.id) is None
    assert len(list(tmp_path.iterdir())) == jobs.MAX_KEPT + 1
