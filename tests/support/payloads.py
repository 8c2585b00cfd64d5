"""One conversation as Claude Code's hook events, with the fields that it sends for each."""

RULE = {"text": "Install with pnpm.", "kind": "constraint", "forbid_commands": ["npm"]}
FILE_NOTE = {"text": "Invoices round half up.", "paths": ["invoice.py"]}
FAILURE = {"text": "Drafts have no due date.", "error": "KeyError: 'due_date'", "fix": "Skip drafts."}
PROMPT = "Add late fees to invoices."
SUMMARY = "Late fees are half done."


def _tool(name, given, **more):
    return {"tool_name": name, "tool_input": given, "tool_use_id": f"toolu_{name}", **more}


def conversation(project):
    """Each event's name and fields, and a text that the hook's output must hold, or None for no output."""
    path, subagent = str(project / "invoice.py"), {"agent_id": "a7", "agent_type": "general-purpose"}
    edit = {"file_path": path, "old_string": "pass", "new_string": "def late_fee():", "replace_all": False}
    write = {"file_path": str(project / "fees.py"), "content": "class Fee: ..."}
    task = {"description": "Find callers", "prompt": "List the callers of total."}
    forget, ours = {"id": "unknown"}, "mcp__memory-server__forget"
    read = {"type": "text", "file": {"filePath": path, "content": "pass", "numLines": 1}}
    printed = {"stdout": "invoice.py", "stderr": "", "interrupted": False}
    failed = {"error": f"Exit code 1\n{FAILURE['error']}", "is_interrupt": False}
    rule = RULE["text"]
    return [
        ("SessionStart", {"source": "startup"}, rule),
        ("InstructionsLoaded", {"file_path": str(project / "CLAUDE.md"), "memory_type": "Project"}, None),
        ("UserPromptSubmit", {"prompt": PROMPT}, None),
        ("SessionStart", {"source": "clear", "session": "s2"}, rule),
        ("PreToolUse", _tool("Read", {"file_path": path}, session="s2"), None),
        ("PostToolUse", _tool("Read", {"file_path": path}, tool_response=read, session="s2"), "half up"),
        ("PreToolUse", _tool("Edit", edit), None),
        ("PostToolUse", _tool("Edit", edit, tool_response={"filePath": path, "originalFile": "pass"}), None),
        ("PreToolUse", _tool("Write", write), None),
        ("PostToolUse", _tool("Write", write, tool_response={"type": "create", "originalFile": None}), None),
        ("PreToolUse", _tool("Bash", {"command": "npm ci"}), '"deny"'),
        ("PreToolUse", _tool("Bash", {"command": "ls"}), None),
        ("PostToolUse", _tool("Bash", {"command": "ls"}, tool_response=printed), None),
        ("PostToolUseFailure", _tool("Bash", {"command": "pytest"}, **failed), FAILURE["fix"]),
        ("PreToolUse", _tool("mcp__memory-server__remember", {"text": "Tabs.", "scope": "global"}), '"ask"'),
        ("PostToolUse", _tool("mcp__other__look", {}, tool_response=[{"type": "text", "text": "ok"}]), None),
        ("PostToolUseFailure", _tool(ours, forget, error="No such memory."), None),
        ("PostToolBatch", {"tool_calls": [_tool("Bash", {"command": "ls"}, tool_response="a.py")]}, None),
        ("PreToolUse", _tool("Agent", task), None),
        ("SubagentStart", subagent, rule),
        ("PreToolUse", _tool("Bash", {"command": "npm test"}, **subagent), '"deny"'),
        ("SubagentStop", {"stop_hook_active": False, **subagent}, None),
        ("PostToolUse", _tool("Agent", task, tool_response={"status": "completed", "content": []}), None),
        ("PreCompact", {"trigger": "auto", "custom_instructions": None}, "word for word"),
        ("PostCompact", {"trigger": "auto", "compact_summary": SUMMARY}, None),
        ("SessionStart", {"source": "compact"}, PROMPT),
        ("SessionStart", {"source": "resume"}, rule),
        ("Stop", {"stop_hook_active": False}, None),
        ("SessionEnd", {"reason": "other"}, None),
    ]
