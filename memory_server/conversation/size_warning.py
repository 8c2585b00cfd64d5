"""Telling the user, once, that the conversation has grown large."""

from contextlib import suppress

from memory_server.clients.usage import Usage
from memory_server.conversation.hook_context import HookContext


def size_warning(hook: HookContext) -> str:
    """A notice for the user if the context or the tokens spent have just passed their limit, else nothing."""
    event, settings, state, client = hook.event, hook.settings, hook.conversation, hook.event.client
    wanted = settings.warn_context_tokens or settings.warn_spent_tokens
    if not (wanted and client.transcripts and client.abilities.shows_notices):
        return ""
    if event.agent or event.moment not in ("prompt", "after_tool"):
        return ""
    advice = f"Rules fade in a long context. {client.clean_start} gives a clean start."
    usage = Usage(**state.usage)
    with suppress(OSError):
        client.transcripts.catch_up(event.transcript, usage)
    state.usage, spent = vars(usage), usage.input + usage.output
    if 0 < settings.warn_context_tokens <= usage.context and state.first_time("context"):
        return f"memory-server: the context holds {usage.context:,} tokens. {advice}"
    if 0 < settings.warn_spent_tokens <= spent and state.first_time("spend"):
        return f"memory-server: this conversation has used {spent:,} tokens, cached ones included. {advice}"
    return ""
