"""The product in a throwaway home, driven as users drive it."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from memory_server.clients.launcher import this_installation

REPOSITORY = Path(__file__).resolve().parents[2]
MODEL_CACHE = os.environ.get("HF_HOME") or str(REPOSITORY / ".cache" / "huggingface")
MEMSERVER = this_installation().words
# What a download needs on this machine, and what Windows needs to start anything.
_PASSED_ON = re.compile(
    r"(?:PYTHON)?PATH$|HF_|SSL_|.*_CA_BUNDLE|(?i:.*_proxy)$|SYSTEMROOT|TEMP|TMP|PATHEXT|COMSPEC"
)
_INHERITED = {name: value for name, value in os.environ.items() if _PASSED_ON.match(name)}


def ids_in(reply):
    return re.findall(r"^\[([\w.-]+)\]", reply, re.MULTILINE)


def told(output):
    """The decision and the text in a hook's output."""
    specific = json.loads(output or "{}").get("hookSpecificOutput", {})
    return specific.get("permissionDecision"), specific.get("permissionDecisionReason") or specific.get(
        "additionalContext", ""
    )


def machine():
    system = f"{platform.system()} {platform.machine()}"
    return f"{system}, {os.cpu_count()} cores, Python {platform.python_version()}"


def write_lines(path, records):
    with open(path, "w", encoding="utf-8") as stream:
        stream.writelines(json.dumps(record) + "\n" for record in records)
    return path


def read_lines(path):
    with open(path, encoding="utf-8") as stream:
        return [json.loads(line) for line in stream if line.strip()]


def ends(process, seconds):
    """An orphan may stay a zombie in a container. A process shows as one before its last thread has ended."""
    deadline = time.monotonic() + seconds
    with suppress(psutil.NoSuchProcess):
        while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.02)
    return True


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


class Agent:
    """The official MCP client, callable without async."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def ask(self, method, *arguments):
        return self.portal.call(partial(getattr(self.client, method), *arguments))

    def attempt(self, tool, /, **arguments):
        result = self.ask("call_tool", tool, arguments)
        return result.is_error, "".join(block.text for block in result.content)

    def __call__(self, tool, /, **arguments):
        failed, text = self.attempt(tool, **arguments)
        if failed:
            raise RuntimeError(text)
        return text

    def remember(self, text, **fields):
        return ids_in(self("remember", text=text, **fields))[0]


@contextmanager
def connect(program, env, cwd, **options):
    server = StdioServerParameters(command=str(program[0]), args=program[1:], env=env, cwd=str(cwd))
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server, **options)) as client,
    ):
        yield Agent(portal, client)


class Sandbox:
    """A user with a home of their own, a store and a git repository."""

    def __init__(self, folder, user="dev", **settings):
        self.folder = Path(folder).resolve()
        self.user_home, self.home = self.folder / "user", self.folder / "store"
        self.user_home.mkdir(parents=True)
        identity = f"[user]\nname = {user}\nemail = {user}@example.com\n[init]\ndefaultBranch = main\n"
        (self.user_home / ".gitconfig").write_text(identity)
        self.env = _INHERITED | {"HOME": str(self.user_home), "USERPROFILE": str(self.user_home)}
        self.env |= {"HF_HOME": MODEL_CACHE, "GIT_CONFIG_NOSYSTEM": "1", "LANG": "C.UTF-8"}
        self.set(home=self.home, **settings)
        self.project = self.repository("shop")

    def set(self, **settings):
        self.env |= {f"MEMORY_SERVER_{name.upper()}": str(value) for name, value in settings.items()}

    def git(self, *arguments, cwd=None):
        command = ["git", *map(str, arguments)]
        done = subprocess.run(command, cwd=cwd or self.project, env=self.env, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr + done.stdout)
        return done.stdout

    def repository(self, name):
        path = self.folder / name
        path.mkdir(parents=True)
        self.git("init", "-q", cwd=path)
        self.git("commit", "-q", "--allow-empty", "-m", f"Start {os.urandom(8).hex()}", cwd=path)
        return path

    def write(self, name, content):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def commit(self, cwd=None):
        self.git("add", "-A", cwd=cwd)
        self.git("commit", "-q", "-m", "Change", cwd=cwd)

    def popen(self, script, *arguments, **options):
        """A Python script, as this user."""
        return subprocess.Popen(
            [sys.executable, "-c", script, *map(str, arguments)], cwd=self.project, env=self.env, **options
        )

    def spawn(self, *arguments, **options):
        options = {"cwd": self.project, "env": self.env} | options
        return subprocess.Popen([*MEMSERVER, *map(str, arguments)], **options)

    def run(self, *arguments, check=True, **options):
        options = {"cwd": self.project, "env": self.env, "encoding": "utf-8", "input": ""} | options
        done = subprocess.run([*MEMSERVER, *map(str, arguments)], capture_output=True, **options)
        if check and done.returncode:
            raise RuntimeError(done.stderr)
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def load(self, records, *arguments, **options):
        return self.json("import", write_lines(self.folder / "load.jsonl", records), *arguments, **options)

    def event(self, name, session="s1", **fields):
        return {"hook_event_name": name, "session_id": session, "cwd": str(self.project), **fields}

    def hook(self, name, **fields):
        """What the command prints for an event in Claude Code's form."""
        return self.run("hook", input=json.dumps(self.event(name, **fields))).stdout

    @contextmanager
    def serving(self):
        """A client that keeps the engine running, with its model loaded."""
        with self.agent() as agent:
            agent.attempt("recall", query="warm up")
            yield agent

    def engines(self):
        """The engines of this home folder, which our own clients and hooks have started."""
        if not (self.home / "run").exists():
            return []
        command = ["memory_server.engine.listener", str(self.home)]
        return [
            each for each in psutil.process_iter(["cmdline"]) if (each.info["cmdline"] or [])[-2:] == command
        ]

    def start_engine(self, changes):
        """An engine in which this code has run first."""
        script = f"{changes}\nimport sys; from memory_server.engine.listener import main; main(sys.argv[2])"
        with self.popen(
            script,
            "memory_server.engine.listener",
            self.home,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as engine:
            assert engine.stdout.readline() == b"listening\n"

    def have_engine(self):
        """Starts one unless there is one. A hook that waits for its imports may run out of time on a busy machine."""
        if not self.engines():
            self.start_engine(
                "import os; os.environ['OPENBLAS_NUM_THREADS'] = '1'\n"
                "from memory_server.engine import listener, service; listener._LINGER_SECONDS = 60\n"
                "import alembic.command, memory_server.mcp.server"
            )

    def end_engines(self):
        for engine in self.engines():
            with suppress(psutil.NoSuchProcess):
                engine.kill()
            assert ends(engine, 20)

    def exported(self, *options, **how):
        return [json.loads(line) for line in self.run("export", *options, **how).stdout.splitlines()]

    def agent(self, cwd=None, **options):
        return connect([*MEMSERVER, "serve"], self.env, cwd or self.project, **options)


@contextmanager
def sandbox(**settings):
    with tempfile.TemporaryDirectory(prefix="memserver-", ignore_cleanup_errors=True) as folder:
        box = Sandbox(folder, **settings)
        try:
            yield box
        finally:
            box.end_engines()


@contextmanager
def unpacked(source):
    """The folders in an archive or a folder, below any single wrapping one."""
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder, "data")
        if source.is_dir():
            shutil.copytree(source, top, symlinks=True)
        else:
            shutil.unpack_archive(source, top, filter="data")
        while len(inside := sorted(path for path in top.iterdir() if path.is_dir())) == 1:
            top = inside[0]
        yield inside


def print_table(headers, rows):
    """As Markdown, ready for docs/benchmarks.md."""
    for row in (headers, ["---"] * len(headers), *rows):
        print(
            "| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row) + " |"
        )
    print()
    sys.stdout.flush()
