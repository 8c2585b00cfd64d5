"""A hook with no server starts Python afresh for each event, so it must do without the slow imports."""

import json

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
