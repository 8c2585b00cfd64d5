import io
import json
import os
import shutil
import sys
from contextlib import closing, redirect_stderr, redirect_stdout
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import sqlalchemy
import typer
from filelock import FileLock
from hypothesis import HealthCheck, settings
from support.harness import MODEL_CACHE, REPOSITORY, Sandbox, told
from support.page import open_tab, page_of

from memory_server import open_memories
from memory_server.app import App
from memory_server.cli.main import run
from memory_server.embedding import onnx
from memory_server.operations.caller import Caller
from memory_server.operations.hooks.hook_calls import HookCall
from memory_server.operations.hooks.responding import Afterwards, answer_event
from memory_server.operations.past import distilling
from memory_server.settings import DEFAULT_MODELS, usable_settings
from memory_server.store.sqlite.driver import sqlite

# These need the extra [postgres], which the default install lacks.
collect_ignore = [] if find_spec("psycopg") else ["test_row_security.py", "test_past_in_database.py"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=100,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


class Clock:
    def __init__(self):
        self.now = datetime(2025, 1, 6, 9, tzinfo=UTC)

    def __call__(self):
        self.now += timedelta(milliseconds=1)
        return self.now

    def advance(self, **time):
        self.now += timedelta(**time)


class Box(Sandbox):
    """Adds ways in that skip starting Python: the command in this process, and the API."""

    _app = None

    def cli(self, *arguments, stdin="", fails=False, cwd=None, terminal=False):
        if arguments[:1] == ("learn",):  # No engine goes on working beside the test.
            arguments += ("--wait",)
        out, err, code = io.StringIO(), io.StringIO(), 0
        out.isatty = lambda: terminal
        with (
            patch.dict(os.environ, self.env, clear=True),
            patch.object(sys, "argv", ["memserver", *map(str, arguments)]),
            patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode()), "utf-8")),
            pytest.MonkeyPatch.context() as changes,
            redirect_stdout(out),
            redirect_stderr(err),
        ):
            changes.chdir(cwd or self.project)
            try:
                run()
            except SystemExit as stop:
                code = stop.code or 0
        assert bool(code) == fails, out.getvalue() + err.getvalue()
        return SimpleNamespace(out=out.getvalue(), err=err.getvalue())

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).out)

    def add(self, text, *options, **how):
        return self.json("remember", text, *options, **how)["id"]

    def texts(self, *arguments, **options):
        return [memory["text"] for memory in self.json(*(arguments or ["list"]), **options)]

    def exported(self, *options, **how):
        return [json.loads(line) for line in self.cli("export", *options, **how).out.splitlines()]

    def open(self, **options):
        with patch.dict(os.environ, self.env, clear=True):
            return open_memories(options.pop("project", self.project), **options)

    def hook(self, name, client="", **fields):
        """As the engine answers. The command itself is run in test_hooks.py, and by Claude Code."""
        with patch.dict(os.environ, self.env, clear=True):
            chosen, faults = usable_settings()
            if self._app is None or self._app.settings != chosen:
                self.close()
                self._app = App(chosen)
            if name == "UserPromptSubmit":
                self._app.embedder.get()
            call = HookCall(
                json.dumps(self.event(name, **fields)).encode(), self.env, str(self.project), client
            )
            answer = answer_event(self._app, call, faults, afterwards := Afterwards())
            if afterwards.distill:
                distilling.distill_unasked(afterwards.distill)
            return answer.decode()

    def told(self, name, **fields):
        return told(self.hook(name, **fields))

    def bash(self, name, command, **fields):
        return self.told(name, tool_name="Bash", tool_input={"command": command}, **fields)

    def distill_unasked(self):
        """As the engine does."""
        with patch.dict(os.environ, self.env, clear=True), closing(App(usable_settings()[0])) as app:
            distilling.distill_unasked(Caller(app, app.checkout(self.project), "hook"))

    def close(self):
        if self._app:
            self._app.close()

    def stored_bytes(self):
        return b"".join(path.read_bytes() for path in self.home.rglob("*") if path.is_file())


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    """Fetches the model once, and makes an empty store to copy."""
    (REPOSITORY / ".cache").mkdir(exist_ok=True)
    box = Sandbox(tmp_path_factory.mktemp("template"))
    with FileLock(REPOSITORY / ".cache" / "model.lock"):
        box.run("reindex")
    return box.home / "memory.db"


@pytest.fixture(scope="session", autouse=True)
def loaded_once():
    """Commands that run in this process share the default model, the argument parser and the compiled SQL.

    Building these for each command would more than double the time of the tests.
    """
    load, loaded = onnx.load, {}

    def load_once(name, before_download):
        if (name, os.environ.get("HF_HOME")) != (DEFAULT_MODELS["onnx"], MODEL_CACHE):
            return load(name, before_download)
        if name not in loaded:
            loaded[name] = load(name, before_download)
        return loaded[name]

    create_engine, compiled = sqlalchemy.create_engine, {}
    first = create_engine("sqlite://", module=sqlite)
    first.connect().close()  # A dialect learns SQLite's version from its own engine's first connection.
    first.dispose()

    def create_alike(url, **options):
        engine = create_engine(url, **options)
        if url == "sqlite://":  # The dialect is part of a compiled statement's key.
            engine.dialect = first.dialect
            engine.update_execution_options(compiled_cache=compiled)
        return engine

    with (
        patch.object(onnx, "load", load_once),
        patch.object(sqlalchemy, "create_engine", create_alike),
        patch("typer.main.get_command", cache(typer.main.get_command)),
    ):
        yield


@pytest.fixture
def tmp_path(tmp_path_factory):
    """Without the test's name, so that the engine's socket fits into the home folder, as it does for users."""
    return tmp_path_factory.mktemp("test")


@pytest.fixture
def new_box(tmp_path, template, monkeypatch):
    made = []

    def make(name="one", **options):
        made.append(Box(tmp_path / name, **options))
        return made[-1]

    # Whatever runs in this process sees a temporary home too.
    for name in list(os.environ):
        if name.startswith(
            ("MEMORY_SERVER_", "CLAUDE", "CURSOR", "CODEX", "GEMINI", "COPILOT", "XDG_", "GIT_")
        ):
            monkeypatch.delenv(name)
    for name, value in make("ambient").env.items():
        monkeypatch.setenv(name, value)
    yield make
    for each in made:
        each.close()
        each.end_engines()


@pytest.fixture
def box(new_box, template):
    made = new_box()
    made.home.mkdir(mode=0o700)
    shutil.copy(template, made.home)
    return made


@pytest.fixture(scope="session")
def postgres():
    from support.postgres_server import postgres_server

    with postgres_server() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.full)])
def store(request, box):
    """A sandbox on each engine."""
    if request.param == "postgres":
        box.set(database_url=request.getfixturevalue("postgres").new_database())
    return box


@pytest.fixture
def model_copy(box):
    source = next(Path(MODEL_CACHE).glob("hub/models--Xenova--all-MiniLM-L6-v2/snapshots/*"))
    return shutil.copytree(source, box.folder / "model")


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def memories(store, clock):
    with store.open(clock=clock) as opened:
        yield opened


@pytest.fixture(scope="session")
def shared():
    folder = REPOSITORY.parent / "shared"
    if not folder.is_dir():
        pytest.skip("the folder of outside data is not beside this checkout")
    return folder


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        home = {"HOME": str(tmp_path_factory.mktemp("browser")), "PATH": "/usr/bin:/bin"}
        launched = playwright.chromium.launch(executable_path=shutil.which("chromium"), env=home)
        yield launched
        launched.close()


@pytest.fixture
def visit(box, browser):
    """Opens a path of the page in a new tab."""
    with page_of(box) as address, browser.new_context() as context:
        yield lambda path: open_tab(context, address, path)
