"""Reading the parts of a hook's payload that clients have in common."""

import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from memory_server.clients import other_tools
from memory_server.clients.background import task_started
from memory_server.clients.protocol import SERVER_NAME, Answer, Client, Event, JsonObject, Moment
from memory_server.errors import InvalidInput
from memory_server.guard.shell.writes import PATCH_OPENING, Write, patched
from memory_server.memory import digest
from memory_server.text.escape import one_line, storable
from memory_server.text.json_text import as_object, read_object

MAX_ID_LENGTH = 200
_TEXT_FIELDS = {"reply": ("last_assistant_message", "prompt_response", "text")}
#: The clients' names for the arguments of their own tools.
_PATH = ("file_path", "filePath", "notebook_path", "path", "target_file")
_FOLDER = ("working_directory", "workdir", "dir_path")
_WHOLE = ("content", "contents", "file_text")
_NEW, _OLD = ("new_string", "newString", "new_str", "new_source"), ("old_string", "oldString", "old_str")
_PATCH = ("command", "patchText", "patch", "input")
#: How much of a transcript's start, and of its end, a hook searches.
_GLANCE_BYTES, _TAIL_BYTES = 2048, 2_000_000


@dataclass(frozen=True, kw_only=True)
class Vocabulary:
    """A client's names for its events and its tools."""

    #: What each event means. Names are compared without regard to case.
    moments: Mapping[str, Moment]
    #: How the names of the events that need no answer begin.
    ignored_events: tuple[str, ...] = ()
    shell_tools: tuple[str, ...] = ()
    #: These run a command too, but their result says nothing of how it ended.
    watch_tools: tuple[str, ...] = ()
    read_tools: tuple[str, ...] = ()
    write_tools: tuple[str, ...] = ()
    delete_tools: tuple[str, ...] = ()
    #: How the names of MCP tools begin.
    mcp_prefixes: tuple[str, ...] = ()
    #: On Windows its shell tool runs PowerShell, whatever the tool is called.
    native_shell: bool = False

    def moment(self, name: str) -> Moment | None:
        """What the event means, or None if it needs no answer. Raises `InvalidInput` if it is unknown."""
        for known, moment in self.moments.items():
            if known.lower() == name.lower():
                return moment
        if name.lower().startswith(tuple(start.lower() for start in self.ignored_events)):
            return None
        raise InvalidInput(
            f"Unknown event {one_line(name, 40)!r}." if name else "The input is not a hook event."
        )


def object_in(value: Any) -> JsonObject:
    """The value as an object. Some clients send an object as JSON text."""
    return as_object(read_object(value) if isinstance(value, str) else value)


def text_in(values: Mapping[str, Any], *names: str) -> str:
    """The first of these fields that holds text."""
    return next((value for name in names if isinstance(value := values.get(name), str) and value), "")


def tool_response(payload: JsonObject) -> Any:
    """What the tool returned, in whatever form it came."""
    return payload.get("tool_response", payload.get("tool_output"))


def read_common(
    client: Client,
    vocabulary: Vocabulary,
    payload: JsonObject,
    cwd: str,
    project_folder: str | None,
    workspace: str = "",
) -> Event | None:
    """The event, or None if it needs no answer. `workspace` is the open folder, if the payload names one."""
    name = text_in(payload, "hook_event_name")
    if payload.get("is_interrupt") or (moment := vocabulary.moment(name)) is None:
        return None
    source = text_in(payload, "source")
    here = storable(text_in(payload, "cwd")) or workspace or cwd
    event = Event(
        client=client,
        name=name,
        moment="after_compact" if moment == "start" and source == "compact" else moment,
        conversation=storable(text_in(payload, "conversation_id", "session_id"))[:MAX_ID_LENGTH],
        agent=text_in(payload, "agent_id")[:MAX_ID_LENGTH],
        folder=project_folder or workspace or here,
        source=source,
        call=text_in(payload, "tool_use_id")[:MAX_ID_LENGTH],
        part_of=text_in(payload, "parent_tool_use_id")[:MAX_ID_LENGTH],
        cwd=Path(cwd, here),
        transcript=text_in(payload, "transcript_path"),
        text=text_in(payload, *_TEXT_FIELDS.get(moment, ("prompt", "compact_summary"))),
        reads=list(filter(None, [text_in(payload, "file_path")])),
    )
    is_subagents_task = moment == "prompt" and event.agent
    if is_subagents_task or (moment == "reply" and not event.text.strip()):
        return None
    return _with_tool(event, vocabulary, payload) if event.is_about_tool else event


def with_mcp_call(event: Event, payload: JsonObject, bare_name: str = "") -> Event:
    """The event, with its tool read as an MCP server's."""
    name = text_in(payload, "tool_name")
    bare_name = bare_name or name.rpartition("__")[2].rpartition(":")[2]
    server = name.removesuffix(bare_name).removeprefix("MCP:").replace("_", "-")
    event = replace(
        event,
        tool=bare_name,
        names_other_server=bool(server) and SERVER_NAME not in server,
        arguments=object_in(payload.get("tool_input")),
        text=str(tool_response(payload)),
    )
    # Their results have no common form, so other servers' tools are read only for the guard.
    return other_tools.with_effects(event) if event.moment == "before_tool" else event


def with_joined_mcp_call(event: Event, payload: JsonObject, joint: str) -> Event:
    """The same, for a client that joins the names of server and tool with a character that both may hold."""
    name = text_in(payload, "tool_name")
    if event.command or event.reads or event.writes or joint not in name:
        return event
    if name.startswith(SERVER_NAME + joint):
        return with_mcp_call(event, payload, name.removeprefix(SERVER_NAME + joint))
    endings = (name[index + 1 :] for index, letter in enumerate(name[:MAX_ID_LENGTH]) if letter == joint)
    known = next(filter(other_tools.is_known, endings), "")
    return with_mcp_call(event, payload, known) if known else event


def with_delivery(event: Event, route: str) -> Event:
    """The event, with a key by which a second delivery of it is known."""
    files = [*event.reads, *(change.path for change in event.writes)]
    # Where hooks run one after another, the second sees a result with the first one's answer in it.
    text = "" if route and event.call else event.text
    facts = [event.client.name, event.turn, event.agent, event.call, event.command, text, event.tool, files]
    return replace(event, delivery=digest(event.moment, facts), route=route)


def folder_at_a_glance(transcript: str) -> str:
    """The first `cwd` in a transcript's first bytes. The whole first row may hold the client's system prompt."""
    with suppress(OSError, ValueError), open(transcript, "rb", buffering=0) as stream:
        if field := re.search(rb'"cwd": ?"(?:[^"\\]|\\.)*+"', stream.read(_GLANCE_BYTES)):
            return text_in(read_object(b"{%b}" % field[0]) or {}, "cwd")
    return ""


def latest_rows(transcript: str, mark: str) -> Iterator[JsonObject]:
    """The rows near a transcript's end that hold this text, the latest first."""
    if not (mark and os.path.isfile(transcript)):
        return
    try:
        with open(transcript, "rb") as stream:
            stream.seek(max(os.fstat(stream.fileno()).st_size - _TAIL_BYTES, 0))
            lines = stream.read().split(b"\n")
    except OSError:
        return
    wanted = mark.encode()
    yield from filter(None, (read_object(line) for line in reversed(lines) if wanted in line))


def nested_reply(event: Event, answer: Answer) -> bytes:
    """The answer in the form that Claude Code set, and that other clients have taken over."""
    reply: JsonObject = {"systemMessage": answer.notice} if answer.notice else {}
    if answer.text:
        decided = {"permissionDecision": answer.decision, "permissionDecisionReason": answer.text}
        specific = decided if answer.decision else {"additionalContext": answer.text}
        reply["hookSpecificOutput"] = {"hookEventName": event.name} | specific
    return json.dumps(reply).encode() if reply else b""


def _with_tool(event: Event, vocabulary: Vocabulary, payload: JsonObject) -> Event:
    tool, given = text_in(payload, "tool_name"), object_in(payload.get("tool_input"))
    path = text_in(given, *_PATH)
    result = object_in(tool_response(payload))
    output = "\n".join(text_in(result, key) for key in ("stdout", "output", "stderr")).strip()
    event = replace(
        event,
        text=text_in(payload, "error", "error_message") or output,
        result=tool_response(payload) or payload.get("tool_result"),
        failed=event.name.lower().endswith("failure") or any(map(result.get, ("exitCode", "exit_code"))),
    )
    if tool.startswith(vocabulary.mcp_prefixes):
        return with_mcp_call(event, payload)
    if tool in vocabulary.shell_tools:
        task = "" if event.failed else task_started(given, result, output)[:MAX_ID_LENGTH]
        is_powershell = tool.lower() == "powershell" or (vocabulary.native_shell and sys.platform == "win32")
        language, folder = "powershell" if is_powershell else "bash", text_in(given, *_FOLDER) or "."
        return replace(
            event, command=text_in(given, "command"), language=language, command_folder=folder, task=task
        )
    if tool in vocabulary.watch_tools and event.moment == "before_tool":
        return replace(event, command=text_in(given, "command"))
    if tool in vocabulary.read_tools or (tool in vocabulary.write_tools and given.get("command") == "view"):
        return replace(event, reads=[path] if path else [])
    patch = text_in(given, *_PATCH) or text_in(payload, "tool_input")
    if tool in vocabulary.write_tools and not path and PATCH_OPENING in patch:
        return replace(event, writes=list(patched(patch)))
    if tool in (*vocabulary.write_tools, *vocabulary.delete_tools) and path:
        edits = given["edits"] if isinstance(given.get("edits"), list) else [given]
        deletes = tool in vocabulary.delete_tools
        return replace(event, writes=[_write(path, object_in(edit), result, deletes) for edit in edits])
    return event


def _write(path: str, edit: JsonObject, result: JsonObject, deletes: bool) -> Write:
    if whole := text_in(edit, *_WHOLE):
        # Afterwards the file no longer shows what it held before.
        return Write(path, whole, text_in(result, "originalFile") if result else None)
    return Write(path, text_in(edit, *_NEW), text_in(edit, *_OLD), deletes)
