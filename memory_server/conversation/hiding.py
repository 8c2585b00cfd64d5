"""Keeping a conversation's private words and secrets out of all that its later events bring."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from memory_server.clients.protocol import Event
from memory_server.clients.reading import reader_of
from memory_server.errors import BadFile
from memory_server.guard.notes import TRANSCRIPT_READ, hidden_file
from memory_server.past.transcripts import OutOfTime, new_hidden, note_hidden
from memory_server.past.turns import ends_of
from memory_server.settings import Settings
from memory_server.system.files import private_file
from memory_server.system.repository import read_small
from memory_server.text.speech.hidden import Hidden
from memory_server.text.speech.speakers import split_by_speaker

#: The last line that starts so lists the credentials that the agent has just asked for.
_ASKED_FOR = "asked for"
_READING_SECONDS = 0.5


def hidden_in(settings: Settings, event: Event) -> Hidden:
    """What the conversation must keep out, with what this event adds.

    The keys are in a small file that is only appended to, so parallel hooks need no lock and lose none.
    """
    path = hidden_file(settings.home, event.conversation)
    saved = read_small(path).splitlines() if event.conversation else []
    hidden = new_hidden(event.conversation, settings, (line for line in saved if ":" in line))
    asked = next((line for line in reversed(saved) if line.startswith(_ASKED_FOR)), "")
    hidden.asked_for = asked_before = asked.split(",")[1:]
    is_read = TRANSCRIPT_READ in saved or _read_transcript(hidden, event)
    _note(hidden, event)
    new = (hidden.keys | ({TRANSCRIPT_READ} if is_read else set())).difference(saved)
    if hidden.asked_for != asked_before:
        new.add(",".join([_ASKED_FOR, *hidden.asked_for]))
    with suppress(OSError):
        if event.conversation and new:
            with private_file(path).open("a", encoding="ascii") as file:
                file.write("".join(f"{line}\n" for line in new))
        elif saved and event.moment == "prompt":
            os.utime(path)  # The file expires once the conversation has lain idle.
    return hidden


def _read_transcript(hidden: Hidden, event: Event) -> bool:
    """Note the private words of a fork, or of a conversation that is older than the hooks. Returns whether it could."""
    reader = reader_of(event.client)
    if event.agent or not (reader and event.transcript and Path(event.transcript).is_file()):
        return False
    with suppress(BadFile, OutOfTime):
        for transcript in reader.held_in(Path(event.transcript)) or ():
            if not transcript.shares_file or transcript.conversation == event.conversation:
                note_hidden(transcript, hidden, time.monotonic() + _READING_SECONDS)
    return True


def _note(hidden: Hidden, event: Event) -> None:
    if event.moment == "prompt":
        hidden.cleared_passages(split_by_speaker(event.text))
    elif event.moment == "reply":
        hidden.note_reply(event.text)
    elif event.moment == "after_tool" and not event.failed:
        shown = () if event.command or event.writes else _texts_in(event.result)
        hidden.note_output("\n".join([*shown, event.text]))
    else:
        hidden.note(event.text)
    if event.command:
        hidden.note(event.command)
    hidden.cleared_passages([*event.passages, *(each.reason for each in event.rejections)])


def _texts_in(result: object) -> Iterator[str]:
    """Each string in a tool's result, whatever its form."""
    waiting = [result]
    while waiting:
        if isinstance(value := waiting.pop(), str):
            yield value
        elif isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value


def masked(event: Event, hidden: Hidden) -> Event:
    """The event without what is hidden. A prompt is masked once it is split, and a call only after it has run."""
    if not hidden.keys or event.moment in ("prompt", "before_tool"):
        return event
    mask, text = hidden.mask, event.text
    if event.command or event.moment != "after_tool":  # What other tools return is never kept.
        text = mask(ends_of(text) if event.command else text)
    return replace(
        event,
        text=text,
        command=mask(event.command),
        writes=[replace(each, path=mask(each.path), added=mask(each.added)) for each in event.writes],
    )
