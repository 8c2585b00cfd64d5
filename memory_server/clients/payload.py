"""Reading the parts of a hook's payload that clients have in common."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from memory_server.clients import other_tools
from memory_server.clients.background import task_started
from memory_server.clients.events import Event, Moment
from memory_server.clients.protocol import Client, JsonObject
from memory_server.errors import InvalidInput
from memory_server.guard.shell.writes import Write
from memory_server.memory import digest
from memory_server.text.escape import one_line, storable
from memory_server.text.json_text import as_object, read_object

MAX_ID_LENGTH = 200
_TEXT_FIELDS = {"reply": ("last_assistant_message", "text")}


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
        cwd=Path(cwd, here),
        transcript=text_in(payload, "transcript_path"),
        text=text_in(payload, *_TEXT_FIELDS.get(moment, ("prompt", "compact_summary"))),
        read=text_in(payload, "file_path"),
    )
    if moment == "reply" and not event.text.strip():
        return None
    return _with_tool(event, vocabulary, payload) if event.is_about_tool else event


def with_mcp_call(event: Event, payload: JsonObject) -> Event:
    """The event, with its tool read as an MCP server's."""
    bare_name = text_in(payload, "tool_name").rpartition("__")[2].rpartition(":")[2]
    arguments = object_in(payload.get("tool_input"))
    event = replace(event, tool=bare_name, arguments=arguments, text=str(tool_response(payload)))
    # Their results have no common form, so other servers' tools are read only for the guard.
    return other_tools.with_effects(event) if event.moment == "before_tool" else event


def with_delivery(event: Event, turn_id: object) -> Event:
    """The event, with a key by which a second delivery of it is known."""
    return replace(event, delivery=digest(event.moment, [turn_id, event.call, event.command, event.text]))


def _with_tool(event: Event, vocabulary: Vocabulary, payload: JsonObject) -> Event:
    tool, given = text_in(payload, "tool_name"), object_in(payload.get("tool_input"))
    path = text_in(given, "file_path", "notebook_path", "path", "target_file")
    result = object_in(tool_response(payload))
    output = "\n".join(text_in(result, key) for key in ("stdout", "output", "stderr")).strip()
    event = replace(
        event,
        text=text_in(payload, "error", "error_message") or output,
        failed=event.name.lower().endswith("failure") or any(map(result.get, ("exitCode", "exit_code"))),
    )
    if tool.startswith(vocabulary.mcp_prefixes):
        return with_mcp_call(event, payload)
    if tool in vocabulary.shell_tools:
        task = "" if event.failed else task_started(given, result, output)[:MAX_ID_LENGTH]
        language = "powershell" if tool == "PowerShell" else "bash"
        folder = text_in(given, "working_directory") or "."
        return replace(
            event, command=text_in(given, "command"), language=language, command_folder=folder, task=task
        )
    if tool in vocabulary.watch_tools and event.moment == "before_tool":
        return replace(event, command=text_in(given, "command"))
    if tool in vocabulary.read_tools:
        return replace(event, read=path)
    if tool in (*vocabulary.write_tools, *vocabulary.delete_tools) and path:
        edits = given["edits"] if isinstance(given.get("edits"), list) else [given]
        deletes = tool in vocabulary.delete_tools
        return replace(event, writes=[_write(path, object_in(edit), result, deletes) for edit in edits])
    return event


def _write(path: str, edit: JsonObject, result: JsonObject, deletes: bool) -> Write:
    if whole := text_in(edit, "content", "contents"):
        # Afterwards the file no longer shows what it held before.
        return Write(path, whole, text_in(result, "originalFile") if result else None)
    return Write(path, text_in(edit, "new_string", "new_source"), text_in(edit, "old_string"), deletes)
