"""Cursor: its files, events, reply format, limits and rule files."""

import json
from dataclasses import replace
from pathlib import Path

from memory_server.clients import claude_code
from memory_server.clients.events import Answer, Event, Moment
from memory_server.clients.payload import Vocabulary, read_common, text_in, with_delivery, with_mcp_call
from memory_server.clients.protocol import (
    HOOK_TIMEOUT_SECONDS,
    SERVER_NAME,
    STANDING_RULE_OPENING,
    Abilities,
    Client,
    JsonObject,
    RuleFiles,
    SettingsFiles,
)
from memory_server.text.escape import storable

_INSTALLED_EVENTS: dict[str, Moment] = {
    "sessionStart": "start",
    "beforeSubmitPrompt": "prompt",
    "preToolUse": "before_tool",
    "beforeMCPExecution": "before_tool",
    "postToolUse": "after_tool",
    "postToolUseFailure": "after_tool",
    "afterAgentResponse": "reply",
    "preCompact": "before_compact",
}
# Cursor also runs the hooks in Claude Code's settings, so that client's names are understood too.
_BORROWED = claude_code.VOCABULARY
_VOCABULARY = Vocabulary(
    moments={**_BORROWED.moments, **_INSTALLED_EVENTS, "beforeShellExecution": "before_tool"},
    ignored_events=(*_BORROWED.ignored_events, "beforeReadFile", "after", "workspaceOpen"),
    shell_tools=(*_BORROWED.shell_tools, "Shell"),
    watch_tools=_BORROWED.watch_tools,
    read_tools=_BORROWED.read_tools,
    write_tools=(*_BORROWED.write_tools, "StrReplace"),
    delete_tools=("Delete",),
    mcp_prefixes=(*_BORROWED.mcp_prefixes, "MCP:"),
)
_STANDING_RULE = f"""\
---
description: Project memory, from memory-server
alwaysApply: true
---
{STANDING_RULE_OPENING}, and again after the conversation has been
summarised. Call `check` before a risky step. Record lasting rules, decisions and dead ends with `remember`.
"""


class Cursor(Client):
    name = "cursor"
    title = "Cursor"
    abilities = Abilities(
        size_cap=9_600,
        can_ask_user=True,  # It accepts the answer for every call, but enforces it only in beforeShellExecution.
    )
    rule_files = RuleFiles(
        pattern=r"AGENTS\.md|\.cursorrules|\.cursor/rules/.+\.mdc",
        files=("AGENTS.md", ".cursorrules"),
        folders=(".cursor/rules",),
        exact_names=("AGENTS.md",),
    )
    project_variable = "CURSOR_PROJECT_DIR"
    workspace_variable = "WORKSPACE_FOLDER_PATHS"
    runs_hooks_of = (claude_code.ClaudeCode.name,)
    marker_field = "cursor_version"
    empty_reply = b"{}"  # It takes anything but JSON from a permission hook as a refusal.
    standing_rule = _STANDING_RULE
    user_install_note = (
        f"If Cursor does not list the rule {SERVER_NAME}, paste its text under Settings > Rules."
    )

    def settings_files(self, root: Path | None) -> SettingsFiles:
        folder = (root or Path.home()) / ".cursor"
        return SettingsFiles(
            mcp=folder / "mcp.json", hooks=folder / "hooks.json", rule=folder / f"rules/{SERVER_NAME}.mdc"
        )

    def server_arguments(self, *, in_project: bool) -> list[str]:
        # A user's server starts in the home folder. The window may have no workspace, so that is only a hint.
        return ["serve", "--project" if in_project else "--workspace", "${workspaceFolder}"]

    def hook_settings(self, command: str) -> JsonObject:
        handler = {"command": command, "timeout": HOOK_TIMEOUT_SECONDS}
        return {"version": 1, "hooks": {event: [handler] for event in _INSTALLED_EVENTS}}

    def recognises(self, payload: JsonObject) -> bool:
        return super().recognises(payload) or text_in(payload, "hook_event_name")[:1].islower()

    def read_event(self, payload: JsonObject, cwd: str, project_folder: str | None) -> Event | None:
        roots = payload.get("workspace_roots")
        workspace = storable(str(roots[0])) if isinstance(roots, list) and roots else ""
        event = read_common(self, _VOCABULARY, payload, cwd, project_folder, workspace)
        if event is None or payload.get("failure_type") == "permission_denied":  # The call did not run.
            return None
        if event.name == "beforeShellExecution":
            event = replace(event, command=text_in(payload, "command"))
        elif event.moment == "reply":
            event = replace(event, turn=text_in(payload, "generation_id"))
        elif event.name == "beforeMCPExecution":
            event = with_mcp_call(event, payload)
        event = replace(event, unattended=event.name != "beforeShellExecution")
        # An event may arrive twice: through Cursor's own hooks, and through Claude Code's.
        return with_delivery(event, payload.get("generation_id"))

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
