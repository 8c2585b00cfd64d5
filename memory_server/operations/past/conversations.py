"""Looking back at conversations: what the hooks recorded, and what a client's transcripts show."""

import os
from collections.abc import Callable, Iterable
from itertools import pairwise, takewhile
from operator import eq
from pathlib import Path
from typing import Any

from memory_server.clients import reading
from memory_server.clients.install import has_hooks
from memory_server.clients.transcript import Transcript as Transcript
from memory_server.clients.transcript import Wanted
from memory_server.conversation.audit import Audit as Audit
from memory_server.conversation.audit import Auditor
from memory_server.conversation.audit import Recurrences as Recurrences
from memory_server.episode import Episode
from memory_server.errors import BadFile, NotFound
from memory_server.inputs import Draft
from memory_server.memories.remember import remember
from memory_server.operations.caller import Caller
from memory_server.past.recording import recorded_under
from memory_server.store.conversations import Overview, Record
from memory_server.system.checkout import find_checkout
from memory_server.text.escape import storable
from memory_server.upkeep.expiry import expire_records

_SHORT_ID = 8


def recorded_conversations(
    caller: Caller, *, limit: int | None, offset: int = 0, starting: str = "", expire: bool = False
) -> list[Overview]:
    """The project's conversations whose ids start so, the latest first. With `expire`, old ones are deleted beforehand."""
    core = caller.core
    if expire:
        expire_records(core)
    if not core.past.exists():
        return []
    with core.past.read() as tx:
        return tx.conversations.overviews(recorded_under(core), limit, offset, storable(starting))


def conversation_records(caller: Caller, conversation: str, *, only_summaries: bool = False) -> list[Record]:
    """What was said and injected in one conversation, in order."""
    with caller.core.past.read() as tx:
        records = tx.conversations.records(conversation)
    return [record for record in records if record.kind == "summary" or not only_summaries]


def episode_of(caller: Caller, conversation: Overview) -> Episode | None:
    """The conversation's episode, if the past has one."""
    with caller.core.past.read() as tx:
        return tx.episodes.by_origin(recorded_under(caller.core), [conversation.id]).get(conversation.id)


def find_transcripts(root: Path, complain: Callable[[str], object]) -> list[Transcript]:
    """Every client's transcripts of the project at `root`, the latest first. Complains of what is unreadable."""
    return reading.find(Wanted((root,)), complain)


def _root_around(folder: Path) -> Path:
    checkout = find_checkout(folder, chosen=True)
    return checkout.root if checkout else folder


def transcripts_around(folder: Path, complain: Callable[[str], object]) -> list[Transcript]:
    """The transcripts of the project around a folder, the latest first. Raises `NotFound` if it has none."""
    if found := find_transcripts(_root_around(folder), complain):
        return found
    raise NotFound(f"This project has no transcript. Name one from {reading.locations()}.")


def transcript_named(name: Path, folder: Path) -> Transcript:
    """The transcript in a file, or that of the project around `folder` whose id starts with the name.

    Of a file with several conversations it is the project's latest, or failing that the latest.
    """
    if not os.path.exists(name) and len(name.parts) == 1 and not name.suffix:
        found = find_transcripts(_root_around(folder), lambda _: None)
        if with_id := reading.with_id(found, str(name)):
            return with_id
    if not (held := reading.latest_first(reading.named(name))):
        raise BadFile(
            name, "holds no conversation, or only a subagent's. `memserver audit --all` lists them."
        )
    project = Wanted((_root_around(folder),)) if len(held) > 1 else Wanted(())
    return next((each for each in held if project.covers(each.folder)), held[0])


def short_ids(ids: Iterable[str]) -> dict[str, str]:
    """For each id a start that no other has. Some clients' ids begin with the time."""
    ordered = sorted(set(ids))
    shared = [0, *(sum(takewhile(bool, map(eq, *pair))) for pair in pairwise(ordered)), 0]
    return {key: key[: max(_SHORT_ID, shared[n] + 1, shared[n + 1] + 1)] for n, key in enumerate(ordered)}


def audit(transcript: Transcript, recurrences: Recurrences | None = None) -> Audit:
    """Measure the context rot in a transcript. Raises `BadFile` if it cannot be read.

    Its errors and instructions are added to `recurrences`.
    """
    transcript.reader.replay(transcript, auditor := Auditor(transcript))
    if recurrences:
        recurrences.add(transcript.name, auditor.may_recur)
    client, began_in = transcript.reader.client, transcript.reader.folder_of(transcript)
    # A transcript from another machine is taken to be of the project that the user is in.
    folder = Path(began_in) if os.path.isdir(began_in) else Path.cwd()
    return auditor.finish(hooks_installed=any(has_hooks(client, root) for root in (folder, *folder.parents)))


def store_offer(caller: Caller, offer: dict[str, Any]) -> str:
    """Store a memory that an audit offered, and return its id."""
    return remember(caller.core, Draft.read(offer), source="audit").memory.id
