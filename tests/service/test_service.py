import asyncio
import base64
import http.client
import io
import json
import os
import socket
import sqlite3
import subprocess
import sys
import threading

import httpx
import numpy as np
import psutil
import pytest
import uvicorn
from panfusion_backend.service import jobs
from panfusion_backend.tasks.requests import GenerateRequest
from PIL import Image
from starlette.requests import Request as Body
from starlette.responses import Response
from support import Server, is_alive, npy_bytes, wait_until

from panfusion import STARTER


@pytest.fixture(scope="module", autouse=True)
def stalled(server):
    """Half a request, which waits while the other tests run."""
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as client:
        head = (
            f"POST /v1/jobs HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {server.token}\r\n"
        )
        client.sendall(f"{head}Content-Length: 100\r\n\r\n{{".encode())
        yield client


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
    failed = server.ended(server.submit(prompt="a beach", model="diffusion360", download=False))
    assert failed["state"] == "failed"
    assert failed["needs"].startswith("Diffusion360 (5.2 GB")
    done = server.ended(
        server.submit(prompt="a very long beach " * 50, steps=1, size=64, format="jpg")
    )
    assert (done["state"], done["header"]["licence"]) == ("done", "Apache 2.0")
    assert (
        Image.open(io.BytesIO(server.http.get(f"jobs/{done['id']}/result").content)).format
        == "JPEG"
    )


@pytest.mark.parametrize(
    ("request_body", "cause"),
    [
        ({}, "prompt"),
        ({"prompt": " "}, "empty"),
        ({"prompt": "a loft", "size": 10**6}, "size"),
        ({"prompt": "a loft", "output": "elsewhere.exr"}, "output"),
        ({"prompt": "a loft", "model": str(STARTER)}, "and no other"),
        ({"prompt": "a loft", "model": "studio/lofts"}, "and no other"),
        ({"prompt": "a loft", "steps": 501}, "steps"),
        ({"task": "enhance", "image": base64.b64encode(b"/etc/hostname").decode()}, "not an EXR"),
        ({"prompt": "a loft", "layout": "%%%"}, "layout"),
        (
            {"prompt": "a loft", "layout": base64.b64encode(npy_bytes(np.ones((4, 4)))).decode()},
            "2:1",
        ),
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
    assert server.http.get("status", headers={"Origin": "http://localhost"}).status_code == 403
    assert server.token not in server.greeting
    assert os.name == "nt" or server.record.stat().st_mode & 0o077 == 0
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {one.laddr.ip for one in sockets if one.status == "LISTEN"} == {"127.0.0.1"}


def test_a_huge_body_is_refused_unread(server):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
    connection.request(
        "POST",
        "/v1/jobs",
        headers={"Authorization": f"Bearer {server.token}", "Content-Length": 2**40},
    )
    assert connection.getresponse().status == 413
    connection.close()


def test_a_body_of_unknown_length_is_refused(server):
    assert server.http.post("jobs", content=iter([b"{}"])).status_code == 411


def test_the_queue_has_a_limit_for_all_clients_together(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "MAX_WAITING_IN_ALL", 2)
    queue = jobs.Jobs(tmp_path, 1e9)
    for client in "ab":
        queue.submit(GenerateRequest(prompt="a loft"), client)
    with pytest.raises(jobs.QueueFullError, match="2 jobs are already waiting"):
        queue.submit(GenerateRequest(prompt="a loft"), "c")


@pytest.mark.slow
def test_a_backend_ends_with_the_last_of_its_owners_and_leaves_nothing(home):
    first, second = (
        subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) for _ in range(2)
    )
    with Server("--parent", str(first.pid)) as server:
        server.http.put(f"owners/{second.pid}").raise_for_status()
        first.kill()
        assert server.ended(server.submit(prompt="a beach", steps=1, size=64))["state"] == "done"
        children = psutil.Process(server.process.pid).children()
        second.kill()
        assert server.process.wait(60) == 0
    assert not server.record.exists()
    assert not any(path.is_dir() for path in home.glob("jobs/owned*"))
    wait_until(lambda: not any(map(is_alive, children)))
    first.communicate(), second.communicate()


def test_clients_take_turns_and_know_their_place(server):
    def submit(client, **options):
        return server.http.post(
            "jobs", json={"prompt": "a beach", **options}, headers={"X-Client": client}
        ).json()

    running = submit("batch", steps=500)["id"]
    wait_until(lambda: server.job(running)["previews"])
    picture = Image.open(io.BytesIO(server.http.get(f"jobs/{running}/preview").content))
    assert picture.size == (256, 128)
    waiting = [submit(client)["id"] for client in ("batch", "batch", "batch", "artist", "artist")]
    assert [server.job(job)["place"] for job in waiting] == [2, 4, 5, 1, 3]
    waiting += [submit("batch")["id"] for _ in range(jobs.MAX_WAITING - 3)]
    assert "already waiting" in submit("batch")["detail"]
    for job in (*waiting, submit("artist")["id"], running):
        server.http.post(f"jobs/{job}/cancel")


def test_a_dead_worker_fails_its_job_and_the_next_one_runs(server):
    doomed = server.submit(prompt="a beach", steps=500)
    after = server.submit(prompt="a beach", steps=1, size=64)
    wait_until(lambda: server.job(doomed)["progress"] > 0)
    server.worker().kill()
    assert "worker process" in server.ended(doomed)["error"]
    assert server.ended(after)["state"] == "done"


@pytest.mark.slow
def test_a_broken_installation_fails_its_jobs_with_the_cause(tmp_path, monkeypatch):
    (tmp_path / "diffusers.py").write_text("raise RuntimeError('torchvision does not fit torch')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with Server() as server:
        assert "torchvision does not fit" in server.ended(server.submit(prompt="a beach"))["error"]


@pytest.mark.slow
def test_jobs_and_results_survive_a_kill_and_the_model_unloads(tmp_path, monkeypatch):
    monkeypatch.setenv("PANFUSION_HOME", str(tmp_path))
    with Server() as server:
        done = server.ended(server.submit(prompt="a beach", steps=1, size=64))["id"]
        result = server.http.get(f"jobs/{done}/result").content
        worker = server.worker()
        running, waiting = (
            server.submit(prompt="a beach", steps=80, size=64, seed=1) for _ in range(2)
        )
        wait_until(lambda: server.job(running)["progress"] > 0)
        assert server.http.post("unload").json() == {"unloaded": False}
        server.process.kill()
        wait_until(lambda: not is_alive(worker))
    with sqlite3.connect(tmp_path / "jobs/any-0/jobs.sqlite") as store:
        entries = {
            key: json.loads(entry) for key, entry in store.execute("select id, entry from jobs")
        }
    assert (entries[done]["collected"], entries[running]["starts"], entries[waiting]["starts"]) == (
        True,
        1,
        0,
    )
    with Server("--idle", "2") as server:
        assert server.http.get(f"jobs/{done}/result").content == result
        assert [server.ended(job)["state"] for job in (running, waiting)] == ["done", "done"]
        assert (
            len({server.http.get(f"jobs/{job}/result").content for job in (running, waiting)}) == 1
        )
        wait_until(lambda: not server.http.get("status").json()["loaded"])
        server.ended(server.submit(prompt="a beach", steps=1, size=64))
        assert server.http.post("unload").json() == {"unloaded": True}


def test_the_oldest_results_make_way_at_the_quota(tmp_path):
    queue = jobs.Jobs(tmp_path, quota=250)
    made = []
    for _ in range(4):
        queue.submit(GenerateRequest(prompt="a loft"), "artist")
        made.append(queue.start_next())
        queue.result(made[-1]).write_bytes(bytes(100))
        queue.end(made[-1], "done")
    for view in (queue, jobs.Jobs(tmp_path, quota=250)):
        assert [view.get(job.id) is not None for job in made] == [False, False, True, True]
    assert len(list(tmp_path.glob("*.exr"))) == 2


def ended(queue, client, state="done", size=1):
    queue.submit(GenerateRequest(prompt="a loft"), client)
    queue.result(job := queue.start_next()).write_bytes(bytes(size))
    queue.end(job, state)
    return job


@pytest.mark.slow
@pytest.mark.parametrize(
    ("state", "size"), [("cancelled", 0), ("failed", 0), ("done", 1), ("done", 100)]
)
def test_one_clients_flood_does_not_evict_anothers_result(tmp_path, monkeypatch, state, size):
    monkeypatch.setattr(jobs, "MAX_KEPT", 5)
    queue = jobs.Jobs(tmp_path, quota=350)
    result = ended(queue, "artist", size=100)
    failure = ended(queue, "artist", "failed")
    flood = [ended(queue, "script", state, size) for _ in range(12)]
    assert (queue.result(result).exists(), queue.get(failure.id).state) == (True, "failed")
    assert (queue.get(flood[0].id), queue.get(flood[-1].id).state) == (None, state)


def test_a_result_that_was_fetched_makes_way_first_also_after_a_restart(tmp_path):
    queue = jobs.Jobs(tmp_path, quota=250)
    waiting = ended(queue, "artist", size=100)
    fetched = ended(queue, "artist", size=100)
    queue.collect(fetched)
    ended(queue := jobs.Jobs(tmp_path, quota=250), "artist", size=100)
    assert (queue.get(waiting.id).state, queue.get(fetched.id)) == ("done", None)


@pytest.mark.slow
def test_a_stalled_request_is_dropped_and_a_slow_answer_is_not(monkeypatch):
    from panfusion_backend.service import connection

    async def echo(scope, receive, send):
        body = await Body(scope, receive).body()
        await asyncio.sleep(1)
        await Response(body)(scope, receive, send)

    monkeypatch.setattr(connection, "PATIENCE", 0.4)
    service = uvicorn.Server(
        uvicorn.Config(echo, http=connection.Connection, lifespan="off", log_level="critical")
    )
    listener = socket.create_server(("127.0.0.1", 0))
    (thread := threading.Thread(target=service.run, args=([listener],))).start()
    whole = b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 4\r\n\r\nbody"
    try:
        for sent, answer in (
            (b"", b""),
            (whole[:20], b""),
            (whole[:-2], b""),
            (whole, b"HTTP/1.1 200"),
        ):
            with socket.create_connection(listener.getsockname(), timeout=30) as client:
                client.sendall(sent)
                assert client.recv(12) == answer
    finally:
        service.should_exit = True
        thread.join()


def test_a_job_that_keeps_taking_the_service_down_is_given_up(tmp_path):
    job = jobs.Jobs(tmp_path, 1e9).submit(GenerateRequest(prompt="a loft"), "artist")
    for _ in range(2 * jobs.MAX_STARTS):  # it stops while the worker is still starting
        assert jobs.Jobs(tmp_path, 1e9).start_next().id == job.id
    for _ in range(jobs.MAX_STARTS):
        queue = jobs.Jobs(tmp_path, 1e9)
        queue.count_start(queue.start_next())
    assert jobs.Jobs(tmp_path, 1e9).get(job.id).state == "failed"


@pytest.mark.slow
def test_a_full_disk_is_a_clear_error_and_leaves_no_partial_file(tmp_path, monkeypatch):
    if subprocess.run(
        ["sh", "-c", 'mount -t tmpfs -o size=300k tmpfs "$0"', tmp_path], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount a small disk")
    monkeypatch.setenv("PANFUSION_HOME", str(tmp_path))
    try:
        with Server() as server:
            assert (
                "No space left"
                in server.ended(server.submit(prompt="a beach", steps=1, size=2048))["error"]
            )
            layout = base64.b64encode(npy_bytes(np.ones((256, 512)))).decode()
            assert (
                server.http.post("jobs", json={"prompt": "a loft", "layout": layout}).status_code
                == 507
            )
            assert [path.name for path in tmp_path.glob("jobs/*/*")] == ["jobs.sqlite"]
            assert (
                server.ended(server.submit(prompt="a beach", steps=1, size=64))["state"] == "done"
            )
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_every_call_is_described(server):
    paths = httpx.get(f"{server.url}/openapi.json", trust_env=False).json()["paths"]
    assert {
        "/v1/status",
        "/v1/models",
        "/v1/jobs",
        "/v1/jobs/{job_id}/preview",
        "/v1/unload",
    } <= paths.keys()
    assert all(call["security"] for path in paths.values() for call in path.values())


def test_the_service_has_dropped_the_half_sent_request(stalled):
    assert stalled.recv(1) == b""
