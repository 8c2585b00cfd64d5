"""Reading what a hook was given, and what it prints after a fault. This needs neither settings nor a store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from memory_server.clients import registry
from memory_server.clients.payload import with_delivery
from memory_server.clients.protocol import Answer, Event
from memory_server.errors import MemoryServerError
from memory_server.memory import BANNER
from memory_server.system.fault_log import describe, log_fault
from memory_server.system.files import decode
from memory_server.system.home import home_folder
from memory_server.system.receipts import Receipt
from memory_server.text.escape import one_line
from memory_server.text.json_text import read_object

#: An event names itself within so many bytes.
_OPENING_BYTES = 8000
#: So many characters of a fault's cause are told to the user.
CAUSE_WIDTH = 400
#: The conversation of the event that `doctor` sends. It is answered with the hook's identity, and is not recorded.
CHECKUP = "memserver-doctor"


@dataclass(frozen=True)
class HookCall:
    """What a hook's process was given."""

    payload: bytes
    environ: Mapping[str, str]
    cwd: str
    #: The client that the command names. Without one, the payload tells.
    client: str = ""
    #: The name of the file that the hook deletes once it has printed the answer.
    receipt: str = ""


def read_event(call: HookCall) -> Event | None:
    """The event in the call, or None if it needs no answer. Raises `InvalidInput` if there is none."""
    # Other payloads are UTF-8, in which one stray byte must not garble the rest.
    may_be_ansi = registry.sender_of_bytes(call.payload, call.client).pipes_through_shell
    payload = (
        read_object(decode(call.payload) if may_be_ansi and not call.payload.isascii() else call.payload)
        or {}
    )
    client = registry.sender_of(payload, call.client)
    event = client.read_event(payload, call.cwd, registry.client_folder(call.environ))
    if event and event.moment == "subagent" and not client.abilities.briefs_subagents:
        return None
    # Hooks that name no client cannot be told apart. Only a client that runs another's hooks has two of them.
    return event and with_delivery(event, call.client or ("" if client.runs_hooks_of else client.name))


def is_before_tool(event: Event | None) -> bool:
    """Whether it is the guard that answers this event."""
    return event is not None and event.moment == "before_tool"


def receipt_for(call: HookCall, event: Event, home: Path) -> Receipt:
    """The file that describes the answer to this event until it is printed."""
    return Receipt(
        home, call.receipt, conversation=event.conversation, agent=event.agent, client=event.client.name
    )


def note_start(call: HookCall, event: Event | None, home: str) -> None:
    """Note that a context has begun, so that a later event brings its rules even if no engine gets this one in time."""
    if event and event.moment in ("start", "after_compact") and event.conversation != CHECKUP:
        receipt_for(call, event, Path(home)).note(due=event.moment, source=event.source)


def reply_after_fault(call: HookCall, fault: BaseException) -> bytes:
    """Log the fault, and give what the hook prints if nothing can answer. The event need not be valid JSON."""
    log_fault(Path(home_folder()), f"hook: {describe(fault)}")
    cause = str(fault) if isinstance(fault, MemoryServerError) else f"Unexpected {type(fault).__name__}."
    client, opening = registry.sender_of_bytes(call.payload, call.client), call.payload[:_OPENING_BYTES]
    if f'"{client.guard_event}"'.encode() not in opening:
        return client.empty_reply
    event = Event(
        client=client, name=client.guard_event, moment="before_tool", conversation="", folder="", cwd=Path()
    )
    message = f"The guard could not check this call, and `memserver doctor` may say more. {one_line(cause, CAUSE_WIDTH)}"
    return client.format_reply(event, telling(Answer(), event, [message]))


def telling(answer: Answer, event: Event, messages: Sequence[str]) -> Answer:
    """The answer with messages for the user. Where the client shows none, the agent is asked to pass them on."""
    if messages and not event.client.abilities.shows_notices:
        return replace(answer, text=f"{answer.text or BANNER} For the user: {' '.join(messages)}")
    return noting(answer, *messages)


def noting(answer: Answer, *messages: str) -> Answer:
    """The answer with these added to its notice."""
    return replace(
        answer, notice="\n".join(filter(None, [answer.notice, *(f"{BANNER} {m}" for m in messages)]))
    )
