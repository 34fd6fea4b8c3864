"""Puts `panfusion serve` under load, kills it, and has schemathesis try its specification.

    python -m benchmarks.service [load] [kills] [schema]

`schema` needs schemathesis on the PATH. Everything goes to a service of its own, on loopback.
"""

import os
import random
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from panfusion.formats.pictures import decode_picture

JOBS = 1000
CLIENTS = 20
KILLS = 20
SMALL = {"prompt": "a beach", "steps": 2, "size": 64}
OPEN = ("queued", "running")


class Service:
    def __init__(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self.authorization = f"Bearer {os.environ['PANFUSION_TOKEN']}"
        headers = {"Authorization": self.authorization}
        self.http = httpx.Client(
            base_url=f"{self.url}/v1", headers=headers, timeout=60, trust_env=False
        )

    def start(self) -> None:
        command = [
            sys.executable,
            "-m",
            "panfusion_backend",
            "serve",
            "--port",
            str(self._port),
            "--model",
            "starter",
        ]
        self.process = psutil.Popen(command, stdout=subprocess.PIPE)
        self.process.stdout.readline()

    def stop(self) -> None:
        self.process.kill()
        self.process.communicate()

    def megabytes(self) -> str:
        worker = max(child.memory_info().rss for child in self.process.children())
        return (
            f"service {self.process.memory_info().rss / 1e6:.0f} MB, worker {worker / 1e6:.0f} MB"
        )

    def submit(self, seed: int, client: str) -> str:
        answer = self.http.post("jobs", json=SMALL | {"seed": seed}, headers={"X-Client": client})
        return answer.raise_for_status().json()["id"]

    def outcome(self, job: str, seed: int) -> str:
        """Waits for a job. It counts as done only if its result decodes and is of its own seed."""
        while (about := self.http.get(f"jobs/{job}").json()).get("state") in OPEN:
            time.sleep(0.2)
        if about.get("state") != "done":
            return about.get("error") or "lost"
        picture = decode_picture(self.http.get(f"jobs/{job}/result").content)
        return "done" if picture.header["seed"] == str(seed) else "wrong"


def load(service: Service) -> None:
    outcomes: list[str] = []
    lock = threading.Lock()

    def client(number: int) -> None:
        for seed in range(number, JOBS, CLIENTS):
            outcome = service.outcome(service.submit(seed, str(number)), seed)
            with lock:
                outcomes.append(outcome)
                if len(outcomes) % 100 == 0:
                    print(f"after {len(outcomes)} jobs: {service.megabytes()}", flush=True)

    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(client, range(CLIENTS)))
    print(
        f"{JOBS} jobs from {CLIENTS} clients in {time.perf_counter() - start:.0f} s: "
        f"{dict(Counter(outcomes))}"
    )


def kills(service: Service) -> None:
    """Jobs keep coming while it is killed, at any moment from its start to well into its work."""
    accepted: dict[str, int] = {}
    chance = random.Random(0)
    for _ in range(KILLS):
        killer = threading.Timer(chance.uniform(0, 12), service.process.kill)
        killer.start()
        while killer.is_alive():
            with suppress(httpx.HTTPError):
                seed = len(accepted)
                accepted[service.submit(seed, str(seed % CLIENTS))] = seed
            time.sleep(chance.uniform(0, 0.5))
        service.stop()
        service.start()
    outcomes = Counter(service.outcome(job, seed) for job, seed in accepted.items())
    print(f"{KILLS} kills, {len(accepted)} accepted jobs: {dict(outcomes)}")


def schema(service: Service) -> None:
    command = [
        "schemathesis",
        "run",
        f"{service.url}/openapi.json",
        "--checks",
        "not_a_server_error",
    ]
    command += [
        "--header",
        f"Authorization: {service.authorization}",
        "--max-examples",
        "200",
        "--seed",
        "0",
    ]
    folder = Path(os.environ["PANFUSION_HOME"])
    subprocess.run(command, cwd=folder, check=True)
    # Few of its own requests make a job, so the calls on one are tried again with a job that is
    # done.
    job = service.submit(0, "")
    service.outcome(job, 0)
    (folder / "schemathesis.toml").write_text(f'[parameters]\njob_id = "{job}"\n')
    subprocess.run([*command, "--include-path-regex", "job_id"], cwd=folder, check=True)


if __name__ == "__main__":
    for measure in (load, kills, schema):
        if measure.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as home:
                os.environ |= {
                    "PANFUSION_HOME": home,
                    "PANFUSION_TOKEN": secrets.token_hex(),
                    "HF_HUB_OFFLINE": "1",
                }
                running = Service()
                running.start()
                try:
                    measure(running)
                finally:
                    running.stop()
