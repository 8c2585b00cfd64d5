"""What comes back after compaction about errors and files, and what a background command counts as."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from support.conversation import compact, say
from support.past import called, hooks_in_process, said, transcript, turns_of
from support.released_conversations import write_version_1

from memory_server.text.definitions import definitions_in_file

LINT = "src/cart.py:3:1: F401 `os` imported but unused"
TEST = "FAILED tests/test_cart.py::test_total - AssertionError: 3 != 4\n1 failed, 8 passed"
WRONG_CALL = "error: unrecognized subcommand 'bun'"
STARTED = "Command running in background with ID: b1. Output is being written to: /tmp/b1.output"


def fail(box, command, error=TEST, **fields):
    return box.bash("PostToolUseFailure", command, error=f"Exit code 1\n{error}", **fields)[1]


def run(box, command, output="", **fields):
    return box.bash("PostToolUse", command, tool_response={"stdout": output}, **fields)[1]


def use(box, tool, event="PostToolUse", result=None, **given):
    box.told(event, tool_name=tool, tool_input=given, tool_response=result)


def listed(box, title):
    return [line for line in compact(box).partition(title)[2].split("\n")[1:] if line.startswith("- ")]


def open_errors(box):
    return [line for line in listed(box, "Errors still open") if line.startswith("- `")]


def files(box):
    return listed(box, "Files edited")


@pytest.mark.parametrize(
    ("failed", "error", "then", "is_open"),
    [
        ("make fmt && make lint", LINT, "make lint", False),
        ("make fmt && make lint", LINT, "make fmt", True),
        ("ruff format . && ruff check .", LINT, "uv run ruff check --fix", False),
        ("npm run lint", LINT, "pnpm lint:fix 2>&1 | tail -5", False),
        ("npm run lint && npm test", TEST, "npm run lint", True),
        ("npm run lint && npm test", TEST, "npm test", False),
        ("pytest", TEST, "python -m pytest tests/test_cart.py::test_total", False),
        ("pytest", TEST, "pytest tests/test_other.py", True),
        ("pytest", TEST, "pytest --collect-only", True),
        ("pytest", TEST, "ruff check . && git status", True),
        ("pytest", TEST, "git commit -am 'Finish the cart'", False),
        ("pytest tests/unit/test_a.py", TEST, "bash -c 'pytest tests'", False),
        ("go test ./cart", TEST, "go test ./...", False),
        ("go test ./cart", TEST, "go build ./...", True),
        ("cd api && npm test", TEST, "cd web && npm test", True),
        ("pnpm --filter api test", TEST, "pnpm --filter web test", True),
        ("npm run test:e2e", TEST, "npm run test:unit", True),
        ("python app.py", "KeyError: 'qty'", "pip list", True),
        ("wrap bun test", WRONG_CALL, "bun test", False),
        ("gh pr diff 7 --stat", "unknown flag: --stat", "gh pr diff 7 --name-only", False),
        ("python -c 'import cart'", "KeyError: 'qty'", "python -c 'import shop'", False),
        ("git push", "! [rejected] main (fetch first)", "git commit -m x", True),
        ("git push", "! [rejected] main (fetch first)", "git pull --rebase && git push origin HEAD", False),
    ],
)
def test_an_error_is_open_until_it_is_dealt_with(box, failed, error, then, is_open):
    fail(box, failed, error)
    assert len(open_errors(box)) == 1
    run(box, then)
    assert len(open_errors(box)) == is_open


def test_an_error_stays_while_it_is_worked_on_and_goes_when_the_work_moves_on(box):
    fail(box, "pytest")
    for _ in range(2):
        say(box, "Keep going.")
        use(box, "Edit", file_path="tests/test_cart.py", old_string="3", new_string="4")
    say(box, "<task-notification>\n<task-id>a</task-id>\n</task-notification>")
    say(box, "Add a footer.")
    assert open_errors(box)
    say(box, "Make it blue.")
    assert not open_errors(box)
    fail(box, "pytest")
    for number in range(40):
        assert number != 20 or open_errors(box)
        use(box, "Read", file_path="footer.html")
    assert not open_errors(box)


def test_only_the_latest_error_of_a_job_and_of_the_main_agent_is_open(box):
    fail(box, "pytest -x")
    fail(box, "uv run pytest", "KeyError: 'qty'")
    fail(box, "mypy", LINT, agent_id="helper")
    fail(box, "git log v9", "fatal: ambiguous argument 'v9'")
    run(box, "bun test | tail", "error: the queue is full\n12 pass\n0 fail")
    assert open_errors(box) == ["- `uv run pytest`: KeyError: 'qty' (2 tool calls ago)"]


def test_an_open_error_has_its_age(box):
    now = [datetime.now(UTC)]
    with hooks_in_process(box, clock=lambda: now[0]) as send:
        send("PostToolUseFailure", tool_name="Bash", tool_input={"command": "pytest"}, error=TEST)
        assert "3 != 4 (under a minute ago)" in send("SessionStart", source="compact")
        now[0] += timedelta(minutes=130)
        send("PostToolUse", tool_name="Read", tool_input={"file_path": "cart.py"})
        assert "(2 hours and 1 tool call ago)" in send("SessionStart", source="compact")


def test_the_state_of_an_earlier_version_goes_on(box):
    box.write("cart.py", "class Cart: ...")
    failure = {"command": "fmt && lint", "headline": LINT, "count": 1, "tried": [], "open": True}
    state = {"failures": {"k": failure}, "files": {"cart.py": ["Cart", "Gone"]}, "owed": False}
    write_version_1(box, [("prompt", "Fix the cart.")], state).close()
    run(box, "pip list")
    assert open_errors(box) == [f"- `fmt && lint`: {LINT}"] and files(box) == ["- cart.py: Cart"]
    run(box, "lint")
    assert not open_errors(box)


def write(box, name, content, result=None):
    use(box, "Write", "PreToolUse", file_path=name, content=content)
    box.write(name, content)
    use(box, "Write", result=result, file_path=name, content=content)


def test_definitions_and_files_are_checked_against_the_disk(box):
    for name in ("a.py", "b.py", "c.py"):
        write(box, name, "class Cart: ...\ndef total(): ...\n")
    box.write("a.py", "# class Cart: ...\ndef total(): ...\n".encode("utf-16"))
    (box.project / "b.py").unlink()
    run(box, "echo x > never_there.txt")
    assert files(box) == ["- c.py: Cart, total", "- a.py: total"]
    box.git("stash", "-u")
    assert files(box) == []


@pytest.mark.parametrize(
    ("source", "target", "now"),
    [
        ("src/a.py", "src/b.py", "src/b.py"),
        ("src/a.py", "lib", "lib/a.py"),
        ("src", "app", "app/a.py"),
        ("src", "lib", "lib/src/a.py"),
    ],
)
def test_definitions_follow_a_move(box, source, target, now):
    (box.project / "lib").mkdir()
    write(box, "src/a.py", "class Cart: ...")
    box.commit()
    box.git("mv", source, target)
    run(box, f"git mv {source} {target}")
    assert files(box) == [f"- {now}: Cart"]


def test_a_file_written_whole_lists_only_what_is_new(box):
    old, new = "def old(): ...\n", "def old(): ...\ndef new(): ...\n"
    box.write("committed.py", old)
    box.commit()
    box.write("committed.py", new)
    use(box, "Write", file_path="committed.py", content=new)
    box.write("untracked.py", old)
    write(box, "untracked.py", new, {"type": "update", "originalFile": None})
    box.write("shell.py", old)
    box.bash("PreToolUse", command := f"cat > shell.py <<'EOF'\n{new}EOF")
    box.write("shell.py", new)
    run(box, command)
    assert files(box) == ["- shell.py: new", "- untracked.py: new", "- committed.py: new"]


def notification(status, ending=""):
    summary = f'<summary>Background command "Check" {ending}</summary>'
    return f"<task-notification>\n<task-id>b1</task-id>\n<status>{status}</status>\n{summary}\n</task-notification>"


PASSED, FAILED = (
    notification("completed", "completed (exit code 0)"),
    notification("failed", "failed with exit code 1"),
)


def start(box, command):
    given, result = {"command": command}, {"stdout": "", "backgroundTaskId": "b1"}
    return box.told("PostToolUse", tool_name="Bash", tool_input=given, tool_response=result)[1]


@pytest.mark.parametrize(
    ("command", "ending", "passes"),
    [
        ("pytest", PASSED, True),
        ("pytest", FAILED, False),
        ("pytest", notification("killed", "was stopped"), False),
        ("pytest", PASSED.replace("b1", "b2"), False),
        ("pytest | tail", PASSED, False),
    ],
)
def test_a_background_command_has_no_result_until_its_notification(box, command, ending, passes):
    box.cli("learn")
    for _ in range(3):
        fail(box, "pytest")
    assert start(box, command) == run(box, "pytest > log 2>&1 &") == "" and open_errors(box)
    assert not any("passed." in turn for turn in turns_of(box))
    assert ("passes after 3 failures" in say(box, ending)) == passes
    assert ["3 != 4" in line for line in open_errors(box)] == [True] * (not passes)
    assert any("passed." in turn for turn in turns_of(box)) == passes


def test_a_background_result_opens_an_error_and_closes_none_that_came_later(box):
    start(box, "make build")
    say(box, FAILED)
    assert "failed in the background" in open_errors(box)[0]
    start(box, "pytest")
    fail(box, "pytest")
    say(box, PASSED)
    assert len(open_errors(box)) == 2


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize(("ending", "cures"), [(PASSED, True), (FAILED, False), ("Thanks.", False)])
def test_a_background_command_cures_only_once_it_has_passed(box, live, ending, cures):
    if live:
        box.cli("learn")
        fail(box, "wrap bun test", WRONG_CALL)
        start(box, "bun test")
        say(box, ending)
    else:
        failing = called("Bash", f"Exit code 1\n{WRONG_CALL}", failed=True, command="wrap bun test")
        transcript(
            box, "s1", said("Test it."), *failing, *called("Bash", STARTED, command="bun test"), said(ending)
        )
        box.cli("learn")
    assert ("`bun test` passed" in fail(box, "wrap bun test", WRONG_CALL, session="s2")) == cures


@pytest.mark.full
def test_the_clients_own_background_payloads(box, shared):
    for name in ("PostToolUse.Bash.background", "UserPromptSubmit.task_notification"):
        assert not open_errors(box)
        payload = json.loads((shared / "clients/hook_payloads" / f"{name}.json").read_text())
        box.hook(payload["hook_event_name"], **payload | {"session_id": "s1", "cwd": str(box.project)})
    assert "nosuchmod_zz" in open_errors(box)[0]


@pytest.mark.full
def test_a_definition_in_a_comment_or_a_long_string_is_none():
    code = 'q = f("""\nclass Gone:\n""")\nclass Real:\n    """doc"""\n/*\nclass Old {}\n*/\n'
    assert definitions_in_file(code) == ["Real"]
