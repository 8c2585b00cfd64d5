"""A hook with no server starts Python afresh for each event, so it must do without the slow imports."""

import json
from datetime import UTC, datetime

import pytest
from support.past import transcript

SLOW = {"sqlalchemy", "alembic", "pydantic"}


def run_hook(box, name, **fields):
    """What the real command answers, and the slow packages that it imported."""
    environment = box.env | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = box.run("hook", input=json.dumps(box.event(name, **fields)), env=environment)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "memory_server" in imported
    return done.stdout, imported & SLOW


def test_a_hook_imports_neither_sqlalchemy_nor_pydantic(store):
    store.add("Use pnpm.", "-k", "constraint", "--forbid-command", "npm")
    store.add("The cart keeps money in cents.", "-k", "decision", "--path", "cart.py")
    store.cli("handoff", "Ship refunds")
    store.set(remind_prompts=1, guard="true")
    cart = {"file_path": str(store.write("cart.py", "total = 0\n"))}
    for name, fields, expected in (
        ("SessionStart", {"source": "startup"}, "Ship refunds"),
        ("UserPromptSubmit", {"prompt": "How does the cart keep money?"}, "Use pnpm"),
        ("PreToolUse", {"tool_name": "Bash", "tool_input": {"command": "npm install"}}, "deny"),
        ("PostToolUse", {"tool_name": "Read", "tool_input": cart, "session": "s3"}, "in cents"),
        ("SessionStart", {"source": "compact"}, "How does the cart"),
    ):
        answer, slow = run_hook(store, name, **fields)
        assert expected in answer and not slow, name


def test_nor_in_a_new_project_or_for_the_start_of_an_id(box):
    assert not run_hook(box, "SessionStart", source="startup")[1]
    rule = box.add("Use pnpm.", "-k", "constraint")
    call = {"tool_name": "mcp__memory-server__forget", "tool_input": {"id": rule[:5]}}
    answer, slow = run_hook(box, "PreToolUse", **call)
    assert "Use pnpm" in answer and not slow


@pytest.mark.full
def test_changed_shared_files_are_parsed_by_one_hook_only(box):
    key = box.add("The cart keeps money in cents.", "-k", "decision")
    box.cli("share", key)
    file = box.project / ".memory" / f"{key}.md"
    file.write_text(file.read_text().replace("cents", "pennies"))
    assert "pennies" in run_hook(box, "SessionStart", source="startup")[0]
    answer, slow = run_hook(box, "SessionStart", source="startup")
    assert "pennies" in answer and not slow


@pytest.mark.full
def test_nor_when_it_keeps_and_quotes_the_past(box):
    transcript(box, "earlier", "How should the cart round its totals?", "The cart rounds half to even.")
    box.cli("learn")
    transcript(box, "unread", "Paint the footer green.", "It is green.", start=datetime.now(UTC))
    for name, fields, expected in (
        ("SessionStart", {"source": "startup"}, "It is green."),
        ("UserPromptSubmit", {"prompt": "The cart rounds totals wrongly."}, "half to even"),
        ("Stop", {"last_assistant_message": "Fixed."}, ""),
    ):
        answer, slow = run_hook(box, name, **fields)
        assert expected in answer and not slow, name
