"""Reading each client's events, and answering in its form."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from memory_server.conversation.events import Answer, Event, Moment, Rejection
from memory_server.errors import InvalidInput
from memory_server.guard.shell.writes import Write
from memory_server.memory import digest
from memory_server.system.checkout import client_folder
from memory_server.text import tool_replies
from memory_server.text.escape import one_line, storable
from memory_server.text.json_text import as_object, read_object
from memory_server.text.speakers import Passage

# In lower case, which is all that most of Cursor's names differ by.
_MOMENTS: dict[str, Moment] = {
    "sessionstart": "start",
    "subagentstart": "subagent",
    "userpromptsubmit": "prompt",
    "beforesubmitprompt": "prompt",
    "pretooluse": "before_tool",
    "beforeshellexecution": "before_tool",
    "beforemcpexecution": "before_tool",
    "posttooluse": "after_tool",
    "posttoolusefailure": "after_tool",
    "posttoolbatch": "after_batch",
    "precompact": "before_compact",
    "postcompact": "summary",
    "instructionsloaded": "loaded",
}
_OF_NO_USE = (
    "stop",
    "subagentstop",
    "sessionend",
    "notification",
    "beforereadfile",
    "after",
    "workspaceopen",
)
_WRITERS = ("Edit", "Write", "MultiEdit", "NotebookEdit", "StrReplace", "Delete")


def _object(value: Any) -> dict[str, Any]:
    """Cursor sends some objects as JSON text."""
    return as_object(read_object(value) if isinstance(value, str) else value)


def _text(values: Mapping[str, Any], *names: str) -> str:
    return next((value for name in names if isinstance(value := values.get(name), str) and value), "")


def parse(data: bytes, environ: Mapping[str, str], cwd: str) -> Event | None:
    """None for an event that needs no answer."""
    raw = read_object(data) or {}
    name = _text(raw, "hook_event_name")
    if name.lower().startswith(_OF_NO_USE) or raw.get("is_interrupt"):
        return None
    if (moment := _MOMENTS.get(name.lower())) is None:
        raise InvalidInput(
            f"Unknown event {one_line(name, 40)!r}." if name else "The input is not a hook event."
        )
    cursor = "cursor_version" in raw or name[0].islower()
    if cursor and moment == "subagent":
        return None  # Cursor passes nothing on to a subagent.
    roots = raw.get("workspace_roots")
    root = storable(str(roots[0])) if isinstance(roots, list) and roots else ""
    here = storable(_text(raw, "cwd")) or root or cwd
    fields = _tool_fields(raw, name) if moment.endswith("_tool") else {}
    if moment == "after_batch":
        fields["rejections"] = _rejections(raw)
        if not fields["rejections"]:
            return None
    fields.setdefault("text", _text(raw, "prompt", "compact_summary"))
    fields.setdefault("read", _text(raw, "file_path"))
    identity = [raw.get(key) for key in ("generation_id", "tool_use_id")] + [
        fields.get("command"),
        fields["text"],
    ]
    return Event(
        client="cursor" if cursor else "claude-code",
        name=name,
        moment="after_compact" if moment == "start" and raw.get("source") == "compact" else moment,
        conversation=storable(_text(raw, "conversation_id", "session_id"))[:200],
        agent=_text(raw, "agent_id")[:200],
        delivery=digest(moment, identity) if cursor else "",
        folder=client_folder(environ) or root or here,
        source=_text(raw, "source"),
        call=_text(raw, "tool_use_id")[:200],
        cwd=Path(cwd, here),
        transcript=_text(raw, "transcript_path"),
        **fields,
    )


def _rejections(raw: dict[str, Any]) -> list[Rejection]:
    """The calls of a batch whose result could be a reason from the user."""
    calls = raw.get("tool_calls")
    # A subagent's calls are not in the transcript that would confirm a bare reason.
    read_reason = tool_replies.framed_reason if raw.get("agent_id") else tool_replies.reason_in
    return [
        Rejection(
            _text(call, "tool_use_id")[:200] or digest(call),
            tool_replies.describe_call(_text(call, "tool_name"), _object(call.get("tool_input"))),
            Passage("rejection", reason),
        )
        for call in map(as_object, calls if isinstance(calls, list) else [])
        if (reason := read_reason(_text(call, "tool_response")))
    ]


def _tool_fields(raw: dict[str, Any], name: str) -> dict[str, Any]:
    tool, given = _text(raw, "tool_name"), _object(raw.get("tool_input"))
    path = _text(given, "file_path", "notebook_path", "path", "target_file")
    response = raw.get("tool_response", raw.get("tool_output"))
    result = _object(response)
    output = "\n".join(_text(result, key) for key in ("stdout", "output", "stderr")).strip()
    fields: dict[str, Any] = {
        "text": _text(raw, "error", "error_message") or output,
        "failed": name.lower().endswith("failure") or bool(result.get("exitCode") or result.get("exit_code")),
        "passages": tool_replies.passages_in(tool, result),
        "schedules": tool_replies.scheduled_prompt(tool, given),
        "durable": bool(given.get("durable")),
    }
    if name == "beforeShellExecution":
        fields["command"] = _text(raw, "command")
    elif name == "beforeMCPExecution" or tool.startswith(("mcp__", "MCP:")):
        fields |= {
            "tool": tool.rpartition("__")[2].rpartition(":")[2],
            "arguments": given,
            "text": str(response),
        }
    elif tool in ("Bash", "Shell", "PowerShell"):
        fields["command"] = _text(given, "command")
    elif tool == "Read":
        fields["read"] = path
    elif tool in _WRITERS and path:
        edits = given["edits"] if isinstance(given.get("edits"), list) else [given]
        fields["writes"] = [_write(tool, path, _object(edit), result) for edit in edits]
    return fields


def _write(tool: str, path: str, edit: dict[str, Any], result: dict[str, Any]) -> Write:
    if whole := _text(edit, "content", "contents"):
        # Afterwards the file no longer shows what it held before.
        return Write(path, whole, _text(result, "originalFile") if result else None)
    return Write(path, _text(edit, "new_string", "new_source"), _text(edit, "old_string"), tool == "Delete")


def render(event: Event, answer: Answer) -> bytes:
    if event.client == "claude-code" and event.moment == "before_compact":
        return answer.text.encode("utf-8", "replace")  # Plain text goes to the summariser.
    output = _for_cursor(event, answer) if event.client == "cursor" else _for_claude_code(event, answer)
    return json.dumps(output).encode() if output or event.client == "cursor" else b""


def _for_claude_code(event: Event, answer: Answer) -> dict[str, Any]:
    output: dict[str, Any] = {"systemMessage": answer.notice} if answer.notice else {}
    if answer.text:
        decided = {"permissionDecision": answer.decision, "permissionDecisionReason": answer.text}
        specific = decided if answer.decision else {"additionalContext": answer.text}
        output["hookSpecificOutput"] = {"hookEventName": event.name} | specific
    return output


def _for_cursor(event: Event, answer: Answer) -> dict[str, Any]:
    if answer.decision:
        return {"permission": answer.decision, "agent_message": answer.text, "user_message": answer.text}
    output: dict[str, Any] = {"continue": True} if event.moment == "prompt" else {}
    return output | ({"additional_context": answer.text} if answer.text else {})
