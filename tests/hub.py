"""A stand-in for the hub, with as much of its interface as a download needs."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

# The newest first. Only the second is within the catalogue's pins by a day or by the start of a
# commit.
COMMITS = [
    ("f" * 40, "2027-03-01T00:00:00.000Z"),
    ("d20770f" + "0" * 33, "2023-09-01T00:00:00.000Z"),
]


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        match = re.match(
            r"(?:/api/models)?/([^/]+/[^/]+)(?:/(\w+)/([^/]+)/?(.*))?",
            unquote(self.path.split("?")[0]),
        )
        repo, action, revision, name = match.groups()
        folder = self.server.root / repo
        self.commit = revision if len(revision or "") == 40 else COMMITS[0][0]
        files = {
            path.relative_to(folder).as_posix(): path
            for path in folder.rglob("*.*")
            if path.is_file()
        }
        if not files or (action == "resolve" and name not in files):
            return None
        if action == "resolve":
            if self.command == "GET":
                self.server.fetched.append((repo, self.commit, name, self.headers["Range"]))
            return files[name].read_bytes()
        if action == "tree":
            sizes = {
                name: path.stat().st_size + self.server.inflate for name, path in files.items()
            }
            value = [
                {"type": "file", "path": name, "size": size, "oid": "0" * 40}
                for name, size in sizes.items()
            ]
        elif action == "commits":
            value = [
                {"id": id, "date": date, "authors": [], "title": "", "message": ""}
                for id, date in COMMITS
            ]
        else:
            value = {
                "id": repo,
                "sha": self.commit,
                "siblings": [{"rfilename": name} for name in files],
            }
        return json.dumps(value).encode()

    def do_HEAD(self):
        body = self.answer()
        refused = self.server.refuse and self.server.refuse in self.path
        start = int(re.search(r"\d+", self.headers["Range"] or "0")[0])
        self.send_response(403 if refused else 404 if body is None else 206 if start else 200)
        self.send_header("X-Repo-Commit", self.commit)
        self.send_header("ETag", hashlib.sha1(body or b"").hexdigest())
        body = b"" if refused else (body or b"")[start:]
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return body

    def do_GET(self):
        body = self.do_HEAD()
        if self.server.drop_once and len(body) > 2**24:
            self.server.drop_once = False
            body = body[: 3 * 2**22]
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    """Serves `root`/OWNER/NAME.

    `fetched` lists the downloads; the other attributes bring about faults.
    """

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root = root
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fetched = []
        self.refuse = ""
        self.drop_once = False
        self.inflate = 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def weights(self):
        return sorted(
            f"{repo}/{name}"
            for repo, _, name, _ in self.fetched
            if not re.search(r"\.(json|txt|md)$", name)
        )
