"""One engine serves every client of a home folder, and no client notices when it is replaced."""

import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from mcp.shared.exceptions import MCPError
from support.harness import MEMSERVER, REPOSITORY, connect, ends, eventually, told
from support.past import transcript

from memory_server.engine import protocol

NO_SOCKETS = """
import socket
def forbidden(*_):
    raise PermissionError(1, "Operation not permitted")
socket.socket.bind = socket.socket.connect = forbidden
"""


def hook(box, name, **fields):
    return told(box.run("hook", input=json.dumps(box.event(name, **fields))).stdout)[1]


@pytest.mark.full
def test_eight_clients_that_start_together_on_a_new_store_get_one_engine_which_then_leaves(new_box):
    box = new_box()
    with ExitStack() as clients, ThreadPoolExecutor(8) as pool:

        def work(n):
            agent = clients.enter_context(box.agent())
            return [agent.remember(f"Client {n} wrote fact {k}.") for k in range(3)]

        written = {key for keys in pool.map(work, range(8)) for key in keys}
        (engine,) = box.engines()
        if os.name == "posix":
            files = (box.home, *box.home.glob("*.db*"), box.home / "run", *box.home.glob("run/*"))
            assert {path.stat().st_mode & 0o077 for path in files} == {0}
    assert {memory["id"] for memory in box.json("list")} == written and len(written) == 24
    assert ends(engine, 15) and [path.suffix for path in box.home.glob("run/*")] == [".lock"]


def test_each_connection_keeps_its_own_project_settings_and_environment(box):
    other = box.repository("other")
    identity = box.write("../identity", "[user]\nemail = kim@example.com\n")
    theirs = box.env | {"GIT_CONFIG_GLOBAL": str(identity), "MEMORY_SERVER_PROJECT": "other"}
    box.add("Use tabs.", "-k", "constraint")
    with box.agent() as one, connect([*MEMSERVER, "serve"], theirs, box.folder) as two:
        two.remember("In the other project.")
        one.remember("In the shop.")
        box.set(briefing=False)
        assert "Use tabs" not in hook(box, "SessionStart", source="startup")
        box.set(briefing=True)
        assert "Use tabs" in hook(box, "SessionStart", source="startup", session="s2")
        assert len(box.engines()) == 1
    (there,) = box.json("list", cwd=other)
    assert (there["text"], there["author"]) == ("In the other project.", "kim@example.com")
    assert {each["author"] for each in box.json("list")} == {"dev@example.com"}


def test_a_guard_on_a_path_in_the_home_goes_by_the_clients_own_home(box):
    box.add("Leave my keys alone.", "-k", "constraint", "--forbid-path", "~/.ssh/**")
    elsewhere = dict.fromkeys(("HOME", "USERPROFILE"), str(box.folder / "elsewhere"))
    with connect([*MEMSERVER, "serve"], box.env | elsewhere, box.project):
        keys = {"file_path": f"{box.env['HOME']}/.ssh/config", "content": "Host *"}
        assert "Leave my keys alone" in hook(box, "PreToolUse", tool_name="Write", tool_input=keys)
        assert len(box.engines()) == 1


@pytest.mark.parametrize("mode", [pytest.param("auto", marks=pytest.mark.full), "legacy"])
def test_after_a_kill_the_next_call_starts_another_engine(box, mode):
    with box.agent(mode=mode) as agent:
        agent.remember("Before the kill.")
        (first,) = box.engines()
        first.kill()
        assert ends(first, 20)
        agent.remember("After the kill.")
        assert box.engines() not in ([], [first])
    assert [(m["text"], m["salience"]) for m in box.json("list")] == [
        ("After the kill.", 0.4),
        ("Before the kill.", 0.4),
    ]


@pytest.mark.full
def test_a_read_that_a_kill_cuts_off_is_repeated_and_a_write_is_not(box):
    dies_after = (
        "import os, memory_server.mcp.tools as t; real = t.HANDLERS['{0}'];"
        "t.HANDLERS['{0}'] = lambda *given: (real(*given), os._exit(9))"
    )
    box.start_engine(dies_after.format("remember"))
    with box.agent(mode="legacy") as agent:
        with pytest.raises(MCPError, match="may or may not have been made"):
            agent.remember("Customers pay by card.")
        box.end_engines()
        box.start_engine(dies_after.format("recall"))
        assert "pay by card" in agent("recall", query="payment")
    assert [change["action"] for change in box.json("history")["changes"]] == ["created"]


@pytest.mark.full
def test_without_its_token_nobody_gets_a_word_from_the_engine(box):
    with box.agent():
        address = Path(protocol.endpoint(str(box.home))).read_bytes().split(b" ", 2)[2]
        with socket.socket(socket.AF_UNIX) as stranger:
            stranger.connect(address)
            stranger.sendall(b"0" * 32)
            assert stranger.recv(100) == b""


@pytest.mark.full
def test_a_slow_call_holds_up_neither_another_clients_call_nor_its_hook(box):
    box.add("Use tabs.", "-k", "constraint")
    began, gate = box.folder / "began", box.folder / "gate"
    box.start_engine(
        "import os, memory_server.mcp.tools as t\n"
        "def busy(*_):\n"
        f"    open({str(began)!r}, 'w').close()\n"
        f"    while not os.path.exists({str(gate)!r}): pass\n"
        "    return 'done'\n"
        "t.HANDLERS['check'] = busy"
    )
    with box.agent() as slow, box.serving() as other, ThreadPoolExecutor(1) as pool:
        call = pool.submit(slow, "check")
        eventually(began.exists)
        try:
            assert "Use tabs" in hook(box, "SessionStart", source="startup")
            assert "Use tabs" in other("briefing") and not call.done()
        finally:
            gate.touch()
        assert call.result() == "done"


@pytest.mark.full
def test_after_an_upgrade_old_and_new_clients_share_a_new_engine(box):
    installed = box.folder / "installed"
    for name in ("memory_server", "migrations"):
        shutil.copytree(REPOSITORY / name, installed / name)
    box.env["PYTHONPATH"] = str(installed)
    with box.agent(mode="legacy") as old:
        old.remember("Before the upgrade.")
        (first,) = box.engines()
        with open(installed / "memory_server" / "__init__.py", "a") as package:
            package.write('__version__ = "99.0"\n')
        with box.agent(mode="legacy") as new:
            new.remember("After the upgrade.")
            assert new.client.server_info.version == "99.0"
            assert "After the upgrade" in old("recall", query="upgrade")
            assert ends(first, 15) and len(box.engines()) == 1


@pytest.mark.full
def test_where_sockets_are_forbidden_the_engine_runs_in_the_commands_own_process(box):
    box.env["PYTHONPATH"] = os.pathsep.join(
        [str(box.write("../sandbox/sitecustomize.py", NO_SOCKETS).parent), str(REPOSITORY)]
    )
    with box.agent() as agent:
        agent.remember("Use tabs.", kind="constraint")
        assert "Use tabs" in hook(box, "SessionStart", source="startup") and not box.engines()


def test_learn_leaves_the_embedding_to_the_engine_and_status_shows_what_is_left(box):
    transcript(box, "earlier", "How should the cart round its totals?", "The cart rounds half to even.")
    gate = box.folder / "gate"
    box.start_engine(
        "import os, time, memory_server.past.vectors as v; real = v.fill\n"
        "def fill(*given):\n"
        f"    while not os.path.exists({str(gate)!r}): time.sleep(0.05)\n"
        "    return real(*given)\n"
        "v.fill = fill"
    )
    assert "by meaning soon: 2 turns" in box.run("learn").stdout
    assert "2 turns left to embed" in box.cli().out
    gate.touch()
    eventually(lambda: "left to embed" not in box.cli().out)


@pytest.mark.full
def test_the_engine_distils_after_a_conversations_end(box):
    called = box.folder / "called"
    script = box.write("../judge.py", f"open({str(called)!r}, 'w').close(); print('{{\"memories\": []}}')")
    box.set(past=True, distill=True, distill_command=subprocess.list2cmdline([sys.executable, str(script)]))
    hook(box, "UserPromptSubmit", prompt="We use bun here, not npm. Change the build script.")
    hook(box, "Stop", last_assistant_message="The build script now uses bun.")
    hook(box, "SessionEnd", reason="other")
    eventually(called.exists)


@pytest.mark.full
@pytest.mark.skipif(os.name == "nt", reason="suspends a process")
def test_with_a_stopped_engine_the_guard_still_denies_and_a_write_is_made_once(box):
    box.add("No npm.", "--forbid-command", "npm")
    hurried = "import sys, memory_server.engine.relay as r; r._SILENCE_SECONDS = r.link._GREETING_SECONDS = 0.5; r.serve()"
    with (
        box.serving(),
        connect([sys.executable, "-c", hurried], box.env, box.project, mode="legacy") as agent,
    ):
        (engine,) = box.engines()
        engine.suspend()
        assert "No npm" in hook(box, "PreToolUse", tool_name="Bash", tool_input={"command": "npm ci"})
        key = agent.remember("Customers pay by card.")
        engine.resume()
        assert key in agent("recall", query="payment")
    assert [each["action"] for each in box.json("history")["changes"] if each["memory"] == key] == ["created"]
