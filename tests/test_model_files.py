"""A model that has to be fetched, or whose files change."""

import hashlib
import json
import shutil
import socket
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support.harness import MODEL_CACHE
from support.stores import sql

QUESTION, ANSWER = "which database holds purchases?", "Orders are stored in PostgreSQL."


def model_folder():
    return next(Path(MODEL_CACHE).glob("hub/models--Xenova--all-MiniLM-L6-v2/snapshots/*"))


def change_vectors(folder):
    """The same name and width, as after a change upstream."""
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling" / "config.json").write_text(json.dumps({"pooling_mode_cls_token": True}))


def test_a_model_that_changes_under_its_name_is_noticed(store):
    store.set(model=(folder := shutil.copytree(model_folder(), store.folder / "model")))
    store.cli("reindex")
    store.add(ANSWER)
    change_vectors(folder)
    assert "another version" in store.cli("remember", "The logo is blue.").out
    assert "Keyword search only" in store.cli("recall", "logo").out
    assert "memserver reindex" in store.cli("doctor", fails=True).err
    assert [store.json("reindex")["embedded"] for _ in range(2)] == [2, 0]
    assert "Keyword search only" not in store.cli("recall", "logo").out and store.json("doctor")["ok"]


def test_a_store_without_a_fingerprint_is_judged_by_its_vectors(box):
    box.set(model=(folder := shutil.copytree(model_folder(), box.folder / "model")))
    box.cli("reindex")
    box.load([{"text": ANSWER}, {"text": "The logo is blue. " * 60}])
    sql(box, "DELETE FROM meta WHERE key LIKE 'fingerprint%'")
    change_vectors(folder)
    assert "another version" in box.cli("recall", QUESTION).out
    shutil.rmtree(folder / "1_Pooling")
    assert box.texts("recall", QUESTION) == [ANSWER] and box.json("reindex")["embedded"] == 0


def run_with_hub(box, port, script):
    """In a process of its own, with no model, where a download counts as stalled after two seconds."""
    box.env |= {"HF_HOME": str(box.folder / "hf"), "HF_ENDPOINT": f"http://127.0.0.1:{port}"}
    box.env.pop("HF_HUB_CACHE", None)
    opening = "import memory_server as m, memory_server.embedding.lazy as lazy; lazy._STALL_SECONDS = 2\n"
    with box.popen(opening + script, stdout=-1, stderr=-1, text=True) as process:
        try:
            return process.communicate(timeout=120)
        finally:
            process.kill()


@pytest.mark.full
def test_a_hub_that_never_answers_is_given_up(box):
    script = (
        "with m.open_memories() as memories:\n"
        f"    print(memories.remember({ANSWER!r}).notices, len(memories.recall('postgresql')))\n"
        "    print(memories.upkeep().problems)"
    )
    with socket.create_server(("127.0.0.1", 0)) as silent:
        out, err = run_with_hub(box, silent.getsockname()[1], script)
    assert err.count("Fetching the model") == 1 and out.count("nothing arrived") == 2 and "] 1\n" in out
    assert box.texts() == [ANSWER]


class SlowHub(BaseHTTPRequestHandler):
    """Sends the start of the weights in small pieces, for longer than a stall may last."""

    def do_HEAD(self):
        file = model_folder() / self.path.partition("/main/")[2]
        data = file.read_bytes() if file.is_file() else b""
        self.send_response(200 if data else 404)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", hashlib.sha256(data).hexdigest())
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        return data

    def do_GET(self):
        data, piece = self.do_HEAD(), 20_000
        for _ in range(15 if self.path.endswith(".onnx") else 0):
            self.wfile.write(data[:piece])
            data = data[piece:]
            time.sleep(0.2)
        self.wfile.write(data)


@contextmanager
def slow_hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), SlowHub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()


@pytest.mark.full
def test_a_slow_download_completes(box):
    with slow_hub() as port:
        out, err = run_with_hub(box, port, f"print(m.open_memories().remember({ANSWER!r}).notices)")
    assert out.strip() == "[]" and "Fetching the model" in err
    assert box.json("stats")["without_vectors"] == 0
