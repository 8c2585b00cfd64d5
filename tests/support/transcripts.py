"""Transcripts in Claude Code's form."""

import re

from support.harness import write_lines


def user(content, **more):
    return {"type": "user", "message": {"content": content}, **more}


def step(n, tool, given, result, failed=False):
    usage = {"input_tokens": 10, "cache_read_input_tokens": n * 30_000, "output_tokens": 5}
    for block in (
        {"type": "text", "text": "Next."},
        {"type": "tool_use", "id": f"t{n}", "name": tool, "input": given},
    ):
        yield {"type": "assistant", "message": {"id": f"m{n}", "usage": usage, "content": [block]}}
    yield user([{"type": "tool_result", "tool_use_id": f"t{n}", "content": result, "is_error": failed}])


def write_transcript(box):
    rows = [
        user("Fix the cart. Never edit migrations. Always keep money in cents."),
        *(row for n in (1, 2) for row in step(n, "Read", {"file_path": "cart.py"}, "x" * 9000)),
        *(
            row
            for n in (3, 4)
            for row in step(n, "Bash", {"command": "pytest"}, f"a.py:{n}\nKeyError: 'qty'", True)
        ),
        {"type": "system", "subtype": "compact_boundary", "compactMetadata": {"trigger": "auto"}},
        user("Money is always kept in cents.", isCompactSummary=True),
        {"type": "novel", "message": 7},
        *step(5, "Edit", {"file_path": "cart.py"}, "ok"),
        *step(6, "Bash", {"command": "pytest"}, "passed"),
    ]
    folder = box.user_home / ".claude" / "projects" / re.sub(r"[^A-Za-z0-9]", "-", str(box.project))
    folder.mkdir(parents=True)
    with write_lines(folder / "session.jsonl", rows).open("a") as stream:
        stream.write('{"type": "assistant", "mess')
    return folder / "session.jsonl"
