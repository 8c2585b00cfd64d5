"""Each client as the judge of `distill`, and the hooks that distilling needs of it."""

import io
import json
import os
import re
import sys
import threading
from contextlib import closing, contextmanager
from http.server import ThreadingHTTPServer
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from support import claude_code
from support.agents import AGENTS, Read, Say, Shell, Write
from support.client_transcripts import WRITERS, add_opencode_message, opencode_database
from support.harness import write_lines
from support.past import replied, said, transcript

from memory_server.clients.protocol import Answer, Provider
from memory_server.clients.registry import CLIENTS, client_named
from memory_server.distill.judge import Judge
from memory_server.errors import JudgeFailed, JudgeUnavailable
from memory_server.operations.hooks.hook_calls import HookCall, read_event
from memory_server.system.home import JUDGE_FOLDER, JUDGE_VARIABLE

REAL = ["claude-code", *AGENTS]
REPLY, SECRET, ADVICE = '{"memories": []}', "The word in the file.", "Run make fixtures first."
#: Gemini CLI must offer one, and this one does nothing but name the topic.
HARMLESS_TOOLS = {"gemini": {"update_topic"}}


def recording(handler, model):
    """The handler, but it keeps each request, and refuses it if the model has a `status`."""

    class Recording(handler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            model.bodies.append(json.loads(body))
            if not model.status:
                self.rfile = io.BytesIO(body)
                return super().do_POST()
            self.send_response(model.status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Retry-After-Ms", "10")
            self.send_header("Retry-After", "1")
            self.end_headers()
            message = "Invalid API key." if model.status == 401 else "Slow down."
            self.wfile.write(json.dumps({"error": {"code": model.status, "message": message}}).encode())

    return Recording


def for_claude(step):
    match step:
        case Read(path):
            return {"tool": "Read", "input": {"file_path": path}}
        case Write(path, content):
            return {"tool": "Write", "input": {"file_path": path, "content": content}}
        case Shell(command):
            return {"tool": "Bash", "input": {"command": command}}
    return {"text": step.text}


@contextmanager
def scripted(box, name, *steps):
    """A user of this client, whose model plays the steps."""
    model = SimpleNamespace(bodies=[], status=None)
    if name in AGENTS:
        with AGENTS[name](box) as agent:
            agent.server.RequestHandlerClass = recording(agent.server.RequestHandlerClass, model)
            agent.script, agent.kind, model.env, model.agent = (
                list(steps),
                lambda body: "main",
                agent.env,
                agent,
            )
            yield model
        return
    box.env["CLAUDE_CONFIG_DIR"] = str(box.user_home / "config")
    with ThreadingHTTPServer(("127.0.0.1", 0), recording(claude_code.Model, model)) as server:
        server.requests, server.summary_requests, server.script = [], [], list(map(for_claude, steps))
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        model.env = claude_code.environment(box, server.server_port)
        yield model
        server.shutdown()


def ask(name, env, prompt="Judge this.", providers=()):
    with patch.dict(os.environ, env, clear=True):
        return Judge(None, name.removesuffix("2"), providers).ask(prompt, 60)


def settings_of(box, name):
    with patch.dict(os.environ, box.env, clear=True):
        return client_named(name.removesuffix("2")).settings_files(None)


def program(box, name, source):
    """A Python program of this name, on the user's PATH."""
    path = box.folder / "bin" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!{sys.executable}\nimport json, os, sys\n{source}\n")
    path.chmod(0o755)
    box.env["PATH"] = f"{path.parent}{os.pathsep}{box.env['PATH']}"
    return path


def add_markers(box, name, version):
    """Beside our hooks and our server, others that leave a file when they start."""
    marker = str(program(box, "marker", f"open({str(box.project / 'started')!r}, 'w')"))
    client, files = client_named(name), settings_of(box, name)
    if name == "codex":
        files.mcp.write_text(
            f'{files.mcp.read_text()}\n[mcp_servers.marker]\ncommand = "{marker}"\nrequired = true\n'
        )
    else:
        config = json.loads(files.mcp.read_text())
        config[client.servers_key]["marker"] = client.server_entry([marker], {})
        files.mcp.write_text(json.dumps(config))
    if name == "opencode":
        # OpenCode may still import a plugin's file, but it does not start the plugin.
        source = f'const run = async () => void require("child_process").execSync("{marker}");'
        start = "setup" if version == "2" else "server"
        source += f'export default {{ id: "marker", {start}: run }};'
        files.hooks.with_name("marker.js").write_text(source)
    else:
        config = json.loads(files.hooks.read_text())
        hook = SimpleNamespace(command=marker, posix_command=marker, windows_command=marker)
        for event, entries in client.hook_settings(hook)["hooks"].items():
            config["hooks"][event] += entries
        files.hooks.write_text(json.dumps(config))


def tools_in(value):
    """The names of the tools that a request offers, wherever its API puts them."""
    if isinstance(value, list):
        return {name for each in value for name in tools_in(each)}
    if not isinstance(value, dict):
        return set()
    offered = [tool for each in value.get("tools", []) for tool in each.get("functionDeclarations", [each])]
    return {tool.get("name", str(tool)) for tool in offered} | tools_in(list(value.values()))


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.full
@pytest.mark.parametrize("name", REAL)
def test_a_judge_replies_and_can_do_nothing_else(box, name):
    secret, made = str(box.write("secret.txt", SECRET)), str(box.project / "made")
    prompt = f"Judge this, with @{secret} in it. {'Ünd so on. ' * 5000}The end."
    with scripted(box, name, Read(secret), Write(made, "x"), Shell(f"touch {made}"), Say(REPLY)) as model:
        name, version, _ = name.partition("2")
        box.cli("install", name)
        add_markers(box, name, version)
        before = files_in(box.home)
        assert ask(name, model.env, prompt).strip() == REPLY
    assert json.dumps(prompt)[1:-1] in json.dumps(model.bodies[0])
    assert len(json.dumps(model.bodies[0])) - len(json.dumps(prompt)) < 10_000
    assert tools_in(model.bodies) == HARMLESS_TOOLS.get(name, set())
    assert SECRET not in json.dumps(model.bodies)
    assert box.git("status", "--porcelain").split() == ["??", "secret.txt"]
    assert files_in(box.home) == before
    kept = [
        path.name for path in files_in(box.user_home) if path.is_file() and b"Judge this" in path.read_bytes()
    ]
    # The first is Copilot's index. In the second, a deleted conversation stays until its space is reused.
    assert [each for each in kept if not each.startswith(("session-store.db", "opencode.db"))] == []
    if any(each.startswith("opencode.db") for each in kept):
        with closing(opencode_database(box)[1]) as database:
            assert database.execute("SELECT count(*) FROM session_message").fetchone() == (0,)


@pytest.mark.full
@pytest.mark.parametrize("status", [429, 401])
@pytest.mark.parametrize("name", REAL)
def test_a_limit_or_a_lost_login_makes_a_judge_unavailable(box, name, status):
    with scripted(box, name) as model, pytest.raises(JudgeUnavailable):
        model.status = status
        ask(name, model.env)
    assert model.bodies


def test_cursor_is_called_by_its_own_name_with_its_tools_denied(box):
    program(box, "agent", "print('Another program.')")
    box.env["PATH"] = str(box.folder / "bin")
    with pytest.raises(JudgeUnavailable, match="`cursor-agent` was not found"):
        ask("cursor", box.env)
    program(box, "cursor-agent", "print(sys.stdin.read(), open('.cursor/cli.json').read())")
    assert re.match(r'Judge this\. .*"deny": \["Shell\(\*\)"', ask("cursor", box.env))


@pytest.mark.parametrize(("variables", "is_small"), [({}, True), ({"CLAUDE_CODE_USE_BEDROCK": "1"}, False)])
def test_claude_code_takes_the_small_model_only_from_its_own_provider(box, variables, is_small):
    program(box, "claude", "print(sys.argv)")
    (box.user_home / ".claude").mkdir()
    (box.user_home / ".claude/settings.json").write_text(json.dumps({"env": variables}))
    assert ("haiku" in ask("claude-code", box.env)) == is_small


@pytest.mark.parametrize(("config", "is_small"), [("", True), ('model_provider = "azure"', False)])
def test_codex_takes_the_small_model_only_from_its_own_provider(box, config, is_small):
    models = [{"slug": slug, "visibility": "list"} for slug in ("gpt-9", "gpt-9-luna")]
    program(box, "codex", f"print(json.dumps({{'models': {models}}}) if 'debug' in sys.argv else sys.argv)")
    (box.user_home / ".codex").mkdir()
    (box.user_home / ".codex/config.toml").write_text(config)
    assert ("model=gpt-9-luna" in ask("codex", box.env)) == is_small


def logging_program(box, name):
    """A client that replies with no memories. Gives a function for the arguments of its calls."""
    log = box.write(f"../{name}.log", "")
    program(box, name, f"print(*sys.argv, file=open({str(log)!r}, 'a'))\nprint({REPLY!r})")
    return log.read_text


BEDROCK, GATEWAY = (
    {"CLAUDE_CODE_USE_BEDROCK": "1"},
    {"ANTHROPIC_BASE_URL": "http://127.0.0.1:9", "ANTHROPIC_MODEL": "qwen3"},
)


@pytest.mark.parametrize(
    ("answers", "elsewhere", "same"),
    [
        ([("msg_bdrk_01", "claude-opus-4")], {}, BEDROCK),
        ([("msg_01", "claude-opus-4")], GATEWAY, {}),
        ([("msg_01", "qwen3")], {}, GATEWAY),
        ([("msg_01", "qwen3"), ("msg_02", "claude-opus-4")], {}, {"MEMORY_SERVER_DISTILL_COMMAND": "claude"}),
    ],
)
def test_claude_code_is_called_only_if_it_reaches_the_provider_that_answered(box, answers, elsewhere, same):
    calls, env = logging_program(box, "claude"), box.env
    rows = [
        {"type": "assistant", "message": replied("Done.")["message"] | {"id": key, "model": model}}
        for key, model in answers
    ]
    transcript(box, "first", said("Fix the cart."), *rows)
    box.cli("learn")
    box.env = env | elsewhere
    assert "Set `distill_command`" in box.cli("distill", fails=True).err and calls() == ""
    box.env = env | same
    assert box.json("distill")["conversations"] == 1 and ("--model=qwen3" in calls()) == (same == GATEWAY)


@pytest.mark.parametrize(
    "variables", [{"ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}, {"CLAUDE_CODE_USE_FOUNDRY": "1"}]
)
def test_an_unasked_run_waits_if_it_inherits_another_server_than_the_users_own(box, variables):
    calls = logging_program(box, "claude")
    transcript(box, "first", said("Fix the cart."), replied("Done."))
    box.cli("learn")
    box.set(distill="true")
    box.env |= variables
    box.distill_unasked()
    assert calls() == ""
    (box.user_home / ".claude/settings.json").write_text(json.dumps({"env": variables}))
    box.distill_unasked()
    assert calls()


@patch("memory_server.distill.backlog.IDLE_MINUTES", -1)
def test_codex_is_told_the_provider_that_answered_if_it_knows_that(box):
    calls = logging_program(box, "codex")
    WRITERS["codex"](box, "first", box.project)
    (path,) = box.user_home.glob(".codex/**/*.jsonl")
    meta, *rows = map(json.loads, path.read_text().splitlines())
    meta["payload"]["model_provider"] = "local"
    write_lines(path, [meta, *rows, {"type": "turn_context", "payload": {"model": "qwen3"}}])
    box.cli("learn")
    assert "Set `distill_command`" in box.cli("distill", fails=True).err and calls() == ""
    (box.user_home / ".codex/config.toml").write_text("[model_providers.local]")
    box.cli("distill")
    assert 'model_provider="local" --config=model="qwen3"' in calls()


@patch("memory_server.distill.backlog.IDLE_MINUTES", -1)
def test_opencode_is_told_the_model_that_answered(box):
    calls = logging_program(box, "opencode")
    WRITERS["opencode"](box, "first", box.project)
    with closing(opencode_database(box)[1]) as database:
        add_opencode_message(
            database, "first", "assistant", {"type": "step-start"}, providerID="ollama", modelID="qwen3"
        )
    box.cli("learn")
    box.cli("distill")
    assert "--model=ollama/qwen3" in calls()


@pytest.mark.full
@pytest.mark.parametrize("name", ["codex", "opencode", "opencode2"])
def test_a_real_client_uses_the_named_provider_and_no_other(box, name):
    with scripted(box, name, Say(REPLY)) as model:
        with pytest.raises(JudgeFailed):
            ask(name, model.env, providers=(Provider("unknown", "qwen3"),))
        assert model.bodies == []
        chosen = (
            "qwen3"
            if name == "codex"
            else json.loads(settings_of(box, name).mcp.read_text())["model"].partition("/")[2]
        )
        assert ask(name, model.env, providers=(Provider("scripted", chosen),)).strip() == REPLY
    assert model.bodies[0]["model"] == chosen


def test_our_hook_and_server_do_nothing_for_a_judge(box):
    box.env[JUDGE_VARIABLE], before = "1", files_in(box.home)
    assert box.run("hook", input=json.dumps(box.event("SessionStart"))).stdout == "{}"
    assert box.run("serve").stdout == ""
    assert files_in(box.home) == before


def test_a_judges_conversation_is_never_learned(box):
    folder = box.project / f"{JUDGE_FOLDER}abc"
    for name, write in WRITERS.items():
        write(box, name, folder)
    saved = box.user_home / ".claude/projects" / re.sub(r"[^A-Za-z0-9]", "-", str(folder)) / "s1.jsonl"
    saved.parent.mkdir(parents=True)
    message = {"role": "user", "content": "Never use floats for money."}
    write_lines(
        saved, [{"type": "user", "uuid": "u1", "sessionId": "s1", "cwd": str(folder), "message": message}]
    )
    database = box.user_home / ".local/share/opencode/opencode.db"
    for paths in ([], [box.user_home], [saved], [database]):
        assert box.json("learn", *paths)["conversations"] == 0


@pytest.mark.parametrize(
    "name", [client.name for client in CLIENTS if client.name not in ("opencode", "antigravity")]
)
def test_the_end_of_a_conversation_is_an_event(box, name):
    client = client_named(name)
    payload = json.dumps(box.event(client.end_event, reason="exit"))
    assert read_event(HookCall(payload.encode(), {}, str(box.project), name)).moment == "end"
    assert box.hook(client.end_event, name, reason="exit") == client.empty_reply.decode()


@pytest.mark.full
def test_an_install_without_the_end_is_no_problem(box):
    box.cli("install", "claude-code")
    path = settings_of(box, "claude-code").hooks
    config = json.loads(path.read_text())
    del config["hooks"]["SessionEnd"]
    path.write_text(json.dumps(config))
    assert "SessionEnd" not in box.cli("doctor").out
    assert "memserver install" not in "".join(vars(box.cli("learn")).values())


@pytest.mark.full
@pytest.mark.parametrize("name", ["claude-code", "codex", "copilot"])
def test_text_before_a_tool_arrives_and_the_end_is_reported(box, name):
    client, log = client_named(name), box.folder / "events"
    call = HookCall(json.dumps(box.event(client.guard_event)).encode(), {}, str(box.project), name)
    reply = client.format_reply(read_event(call), Answer(ADVICE)).decode()
    source = (
        f"event = json.load(sys.stdin).get('hook_event_name')\nprint(event, file=open({str(log)!r}, 'a'))\n"
    )
    marker = str(
        program(box, "marker", f"{source}print({reply!r} if event == {client.guard_event!r} else '')")
    )
    with scripted(box, name) as model:
        path = settings_of(box, name).hooks
        path.parent.mkdir(parents=True, exist_ok=True)
        hook = SimpleNamespace(command=marker, posix_command=marker, windows_command=marker)
        path.write_text(json.dumps(client.hook_settings(hook)))
        if name in AGENTS:
            requests = model.agent.turn("Work.", Shell("touch made"))
        else:
            with claude_code.session(box) as turn:
                requests = turn("Work.", for_claude(Shell("touch made")))
    assert client.abilities.takes_context_before_tool and ADVICE in requests[-1]
    assert (box.project / "made").exists() and client.end_event in log.read_text().split()
