"""Telling the user, once, that the conversation has grown large."""

from contextlib import suppress

from memory_server.clients.transcript import catch_up
from memory_server.conversation.hook_context import HookContext
from memory_server.conversation.usage import Usage

_ADVICE = "Rules fade in a long context. /mcp__memory-server__handoff and then /clear gives a clean start."


def size_warning(hook: HookContext) -> str:
    event, settings, state = hook.event, hook.settings, hook.conversation
    wanted = settings.warn_context_tokens or settings.warn_spent_tokens
    if (
        not wanted
        or event.agent
        or event.client != "claude-code"
        or event.moment not in ("prompt", "after_tool")
    ):
        return ""
    usage = Usage(**state.usage)
    with suppress(OSError):
        catch_up(event.transcript, usage)
    state.usage, spent = vars(usage), usage.input + usage.output
    if 0 < settings.warn_context_tokens <= usage.context and state.first_time("context"):
        return f"memory-server: the context holds {usage.context:,} tokens. {_ADVICE}"
    if 0 < settings.warn_spent_tokens <= spent and state.first_time("spend"):
        return f"memory-server: this conversation has used {spent:,} tokens, cached ones included. {_ADVICE}"
    return ""
