"""Cursor: its files, events, reply format, limits and rule files.

Cursor itself was not run. This package follows its documentation and these published sources:

- transcripts: a captured session in entireio/cli, the reader of Nathandelenclos/agent-stats, and coSlash's notes;
- `state.vscdb`: the notes of Callum-Ward/cursaves on Cursor 2.6 to 3.7, and other readers' fixtures;
- payloads and subagents: a capture from Cursor 3.18.25 in ScriptedAlchemy/agent-bundle, and the reports of that
  project and of awslabs/aidlc-workflows;
- Windows: bug reports in cycodehq/cycode-cli and alibaba/loongsuite-pilot.
"""

import json
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from memory_server.clients import claude_code, jsonc
from memory_server.clients.cursor.folders import is_on_drive, local_path, root_holding
from memory_server.clients.launcher import OUR_HOOK, Launcher
from memory_server.clients.payload import (
    MAX_ID_LENGTH,
    Vocabulary,
    object_in,
    read_common,
    text_in,
    with_mcp_call,
)
from memory_server.clients.protocol import (
    HOOK_TIMEOUT_SECONDS,
    SERVER_NAME,
    STANDING_RULE_OPENING,
    Abilities,
    Answer,
    Client,
    Event,
    HeadlessCall,
    JsonObject,
    Moment,
    OutputOf,
    Provider,
    RuleFiles,
    SettingsFiles,
)
from memory_server.errors import BadFile
from memory_server.system import environment
from memory_server.system.files import open_text
from memory_server.text.json_text import as_object

#: The one event at which Cursor asks the user if a hook says so. It follows `preToolUse`.
_ASKING_EVENT = "beforeShellExecution"
_INSTALLED_EVENTS: dict[str, Moment] = {
    "sessionStart": "start",
    "beforeSubmitPrompt": "prompt",
    "preToolUse": "before_tool",
    _ASKING_EVENT: "before_tool",
    "beforeMCPExecution": "before_tool",
    "postToolUse": "after_tool",
    "postToolUseFailure": "after_tool",
    "afterAgentResponse": "reply",
    "preCompact": "before_compact",
    "subagentStart": "subagent",
    "sessionEnd": "end",
}
# Cursor also runs the hooks in Claude Code's settings, so that client's names are understood too.
_BORROWED = claude_code.VOCABULARY
_VOCABULARY = Vocabulary(
    moments={**_BORROWED.moments, **_INSTALLED_EVENTS},
    ignored_events=(*_BORROWED.ignored_events, "beforeReadFile", "after", "workspaceOpen"),
    shell_tools=(*_BORROWED.shell_tools, "Shell"),
    watch_tools=_BORROWED.watch_tools,
    read_tools=_BORROWED.read_tools,
    write_tools=(*_BORROWED.write_tools, "StrReplace"),
    delete_tools=("Delete",),
    mcp_prefixes=(*_BORROWED.mcp_prefixes, "MCP:"),
    native_shell=True,
)
_STANDING_RULE = f"""\
---
description: Project memory, from memory-server
alwaysApply: true
---
{STANDING_RULE_OPENING}, and again after the conversation has been
summarised. Call `check` before a risky step. Record lasting rules, decisions and dead ends with `remember`.
"""
#: In a rule's front matter, either of these has Cursor load it unasked.
_LOADED_UNASKED = re.compile(
    r"""(?im)^(?:alwaysApply:[ \t]*["']?true|globs:(?:[ \t\[\]"']*+[^\s#]|\s*+- ))"""
)
_OPENING_CHARS = 4000
_PATH_FIELDS = ("file_path", "path", "target_file", "working_directory")
_ALL_TOOLS = ("Shell(*)", "Read(**)", "Read(/**)", "Write(**)", "Write(/**)", "WebFetch(*)", "Mcp(*:*)")
_DENYING_HOOK = {"command": "exit 2", "failClosed": True}


def _is_on_request(path: Path) -> bool:
    """Whether the file is a rule with neither `alwaysApply` nor globs."""
    if path.suffix.lower() != ".mdc":
        return False
    with suppress(BadFile), open_text(path) as stream:
        opening = stream.read(_OPENING_CHARS).lstrip()
        return not (opening.startswith("---") and _LOADED_UNASKED.search(opening.partition("\n---")[0]))
    return True


def _our_events(hooks_file: Path) -> set[str]:
    """The events for which a hooks file runs us, whatever the tool or the command."""
    with suppress(OSError, ValueError):
        events = as_object(as_object(jsonc.loads(hooks_file.read_text("utf-8-sig"))).get("hooks"))
        return {
            event
            for event, handlers in events.items()
            for handler in map(as_object, handlers if isinstance(handlers, list) else [])
            if OUR_HOOK.search(text_in(handler, "command")) and not handler.get("matcher")
        }
    return set()


def _in_common_form(payload: JsonObject) -> JsonObject:
    """With paths that the system takes, and with a command as the shell tool's."""
    if payload.get("hook_event_name") == _ASKING_EVENT:
        payload = payload | {"tool_name": "Shell", "tool_input": {"command": payload.get("command")}}
    if given := object_in(payload.get("tool_input")):
        paths = {name: local_path(path) for name in _PATH_FIELDS if is_on_drive(path := text_in(given, name))}
        if payload.get("tool_name") == "Shell" and not payload.get("cwd"):
            paths.setdefault("working_directory", local_path(text_in(given, "working_directory", "cwd")))
        payload = payload | {"tool_input": given | paths}
    return payload | {name: local_path(payload.get(name)) for name in ("cwd", "transcript_path")}


def _places(event: Event, payload: JsonObject) -> list[str]:
    """The paths that an event is about, the most telling first."""
    attached = payload.get("attachments")
    named = [payload.get("tool_input"), *(attached if isinstance(attached, list) else [])]
    paths = [*(change.path for change in event.writes), *event.reads]
    paths += filter(None, (local_path(text_in(object_in(each), *_PATH_FIELDS)) for each in named))
    paths += [event.command_folder] if event.command or payload.get("cwd") else []
    return [os.path.normpath(event.cwd / path) for path in paths]


def _with_agent(event: Event, payload: JsonObject) -> Event:
    """The event as a subagent's, if the payload shows that it is one. Most do not."""
    transcript, agent = Path(event.transcript), event.agent or text_in(payload, "subagent_id")
    parent = text_in(payload, "parent_conversation_id")
    if transcript.parent.name == "subagents":
        parent = parent or transcript.parent.parent.name
    if parent and parent != event.conversation:
        event, agent = replace(event, conversation=parent[:MAX_ID_LENGTH]), agent or event.conversation
    return replace(event, agent=agent[:MAX_ID_LENGTH] or ("subagent" if event.moment == "subagent" else ""))


class Cursor(Client):
    name = "cursor"
    title = "Cursor"
    abilities = Abilities(can_ask_user=True, briefs_subagents=True, may_skip_start=True, hides_parent=True)
    rule_files = RuleFiles(
        pattern=r"AGENTS\.md|\.cursorrules|\.cursor/rules/.+\.mdc",
        files=("AGENTS.md", ".cursorrules"),
        folders=(".cursor/rules",),
        exact_names=("AGENTS.md",),
        also_loads=lambda path: path.name == "CLAUDE.md" and path.parent.name != ".claude",
        on_request=_is_on_request,
    )
    programs = ("cursor", "cursor-agent")
    start_event, guard_event, end_event = "sessionStart", "preToolUse", "sessionEnd"
    project_variable = "CURSOR_PROJECT_DIR"
    workspace_variable = "WORKSPACE_FOLDER_PATHS"
    runs_hooks_of = (claude_code.ClaudeCode.name,)
    pipes_through_shell = True
    marker_field = "cursor_version"
    empty_reply = b"{}"  # It takes anything but JSON from a permission hook as a refusal.
    standing_rule = _STANDING_RULE
    user_install_note = (
        f"Cursor may ask you to enable the server under Settings > MCP. It does not load rules from ~/.cursor, so "
        f"paste the text of rules/{SERVER_NAME}.mdc under Settings > Rules."
    )
    project_install_note = (
        "Cursor runs a project's hooks once you trust the workspace, and asks you to enable the server."
    )

    def headless_call(self, folder: Path, output_of: OutputOf, provider: Provider | None) -> HeadlessCall:
        # It also installs itself as `agent`, but any program may have that name. Every plan has the model `auto`.
        options = "--print --output-format text --mode ask --model auto --trust --workspace"
        return HeadlessCall(
            words=["cursor-agent", *options.split(), str(folder)],
            # No flag takes its tools away, so each use of one is denied, twice over.
            files={
                ".cursor/cli.json": json.dumps({"permissions": {"allow": [], "deny": _ALL_TOOLS}}),
                ".cursor/hooks.json": json.dumps(
                    {"version": 1, "hooks": {self.guard_event: [_DENYING_HOOK]}}
                ),
            },
        )

    def settings_files(self, root: Path | None) -> SettingsFiles:
        folder = (root or environment.user_home()) / ".cursor"
        return SettingsFiles(
            mcp=folder / "mcp.json", hooks=folder / "hooks.json", rule=folder / f"rules/{SERVER_NAME}.mdc"
        )

    def server_arguments(self, *, in_project: bool) -> list[str]:
        # A user's server starts in the home folder. The window may have no workspace, so that is only a hint.
        return ["serve", "--project" if in_project else "--workspace", "${workspaceFolder}"]

    def hook_settings(self, hook: Launcher) -> JsonObject:
        handler = {"command": hook.command, "timeout": HOOK_TIMEOUT_SECONDS}
        return {"version": 1, "hooks": {event: [handler] for event in _INSTALLED_EVENTS}}

    def recognises(self, payload: JsonObject) -> bool:
        return super().recognises(payload) or text_in(payload, "hook_event_name")[:1].islower()

    def read_event(self, payload: JsonObject, cwd: str, project_folder: str | None) -> Event | None:
        listed = payload.get("workspace_roots")
        roots = list(filter(None, map(local_path, listed))) if isinstance(listed, list) else []
        first = roots[0] if roots else ""
        event = read_common(self, _VOCABULARY, _in_common_form(payload), cwd, project_folder, first)
        if event is None or payload.get("failure_type") == "permission_denied":  # The call did not run.
            return None
        if event.name == "beforeMCPExecution":
            event = with_mcp_call(event, payload)
        comes_again = bool(event.command) and event.moment == "before_tool" and event.name != _ASKING_EVENT
        comes_again = comes_again and self._has_asking_hook(Path(event.folder))
        root = root_holding(_places(event, payload), roots) if len(roots) > 1 else event.folder
        return replace(
            _with_agent(event, payload),
            folder=root or event.folder,
            is_unplaced=not root,
            workspace=event.folder,
            language="powershell" if is_on_drive(first) else event.language,
            turn=text_in(payload, "generation_id"),
            delegates=event.moment == "subagent"
            or (event.moment == "before_tool" and payload.get("tool_name") == "Task"),
            comes_again=comes_again,
            unattended=not (comes_again or event.name == _ASKING_EVENT),
            may_be_dropped=event.moment == "prompt",  # Some versions pass on no answer to a prompt.
        )

    def _has_asking_hook(self, root: Path) -> bool:
        """Whether each install of ours has it. One is not enough, since a project's hooks run only once it is trusted."""
        installs = [_our_events(self.settings_files(place).hooks) for place in (None, root)]
        return any(installs) and all(_ASKING_EVENT in events for events in installs if events)

    def format_reply(self, event: Event, answer: Answer) -> bytes:
        reply: JsonObject
        if answer.decision:
            reply = {
                "permission": answer.decision,
                "agent_message": answer.text,
                "user_message": answer.notice or answer.text,
            }
        else:
            reply = {"continue": True} if event.moment == "prompt" else {}
            if answer.text:
                reply["additional_context"] = answer.text
        return json.dumps(reply).encode()
