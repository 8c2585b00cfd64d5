"""Taking what was purged out of turns, conversations' states and logs, and leaving every other word as it is."""

from collections.abc import Collection
from typing import Any

from memory_server.core import Core
from memory_server.episode import NO_EPISODE, PURGED
from memory_server.errors import BadFile
from memory_server.memories.purge import Traces, Words
from memory_server.past.recording import between_hooks, recorded_under
from memory_server.store.conversations import StoredConversation, StoredText
from memory_server.store.past import PastStore, PastTransaction
from memory_server.system.files import replace_file
from memory_server.text.speech.entries import split_entries
from memory_server.text.speech.quotes import Quotes, is_distinct
from memory_server.text.speech.speakers import SPEAKERS


class Eraser:
    """Takes out the entries with these ids from what agents were told, and the words of purged memories from all."""

    def __init__(self, core: Core, ids: Collection[str], words: Words | None = None) -> None:
        self._core, self._ids, self._writers = core, set(ids), set(recorded_under(core))
        words = words or Words(set(), set())
        #: By whether a text is this project's, what is taken out of it.
        self._quotes = {True: Quotes(words.all), False: Quotes(words.of_global_memories)}
        #: The same for commands, errors and names, in which a single word is never a quotation.
        self._distinct_quotes = {
            True: Quotes(filter(is_distinct, words.all)),
            False: Quotes(filter(is_distinct, words.of_global_memories)),
        }

    def erase_in_home(self) -> Traces:
        """Erase in the past, the states and the logs. What was erased stays in the past's file until it is scrubbed."""
        traces = Traces()
        if self._core.past.exists():
            traces = self.erase_in_turns(self._core.past)
            self._erase_in_states()
        traces.logs = self._erase_in_logs()
        return traces

    def _is_ours(self, *writers: str | None) -> bool:
        """What belongs to no project may belong to this one."""
        return not any(writers) or not self._writers.isdisjoint(filter(None, writers))

    def _quotes_for(self, turn: StoredText) -> Quotes:
        return self._quotes[self._is_ours(turn.episode_writer, turn.records_writer)]

    def _cleaned(self, turn: StoredText) -> str | None:
        """The turn's text without the traces. None if it has none, and neither has the cure that it holds."""
        quotes = self._quotes_for(turn)
        if SPEAKERS.get(turn.kind) == "product":
            text = _without_entries(turn.text, self._ids, quotes)
        else:
            text = quotes.replace(turn.text, PURGED)
        return text if text != turn.text or quotes.held_by(turn.fix or "") else None

    def erase_in_turns(self, past: PastStore) -> Traces:
        """Erase in the past, or in a copy of it. The long search comes first, and holds up no writer."""
        traces, holding, last_seq = Traces(), [], 0
        with past.read() as tx:
            for turn in tx.conversations.texts():
                last_seq = max(last_seq, turn.seq)
                if (text := self._cleaned(turn)) is not None:
                    holding.append(turn.seq)
                if turn.records and not self._is_ours(turn.episode_writer, turn.records_writer):
                    is_left = any(map(is_distinct, self._quotes[True].held_by(text or turn.text)))
                    traces.records_elsewhere += turn.records * is_left
        with past.write(durable=True) as tx:
            tx.conversations.erase_calls_stopped_by(self._ids)
            for turn in list(tx.conversations.texts(last_seq, holding)):
                if (text := self._cleaned(turn)) is not None:
                    _rewrite(tx, turn, text)
                    traces.records += turn.records
                    traces.turns += turn.episode != NO_EPISODE
        return traces

    def _cleaned_state(self, conversation: StoredConversation) -> dict[str, Any]:
        state = dict(_without(self._distinct_quotes[self._is_ours(conversation.writer)], conversation.state))
        # A notice may quote part of a rule, so one that waits for the next event goes if it names a purged id.
        if notices := state.get("lost_notices"):
            state["lost_notices"] = [each for each in notices if not any(key in each for key in self._ids)]
        return state

    def _erase_in_states(self) -> None:
        with self._core.past.read() as tx:
            holding = [
                each.id for each in tx.conversations.of(None) if self._cleaned_state(each) != each.state
            ]
        for key in holding:
            with between_hooks(self._core, key) as tx:
                if conversation := tx.conversations.get(key):
                    conversation.state = self._cleaned_state(conversation)
                    tx.conversations.save(conversation)

    def _erase_in_logs(self) -> int:
        count = 0
        for path in self._core.settings.home.glob("logs/**/*.log") if self._distinct_quotes[True] else ():
            try:
                text = path.read_bytes().decode("utf-8", "replace")
            except FileNotFoundError:
                continue  # It has just expired.
            except OSError as error:
                raise BadFile(
                    path, f"cannot be read ({error.strerror}). Delete it, then purge again."
                ) from error
            if (cleaned := self._distinct_quotes[True].replace(text, PURGED)) != text:
                replace_file(path, cleaned.encode(), private=True)
                count += 1
        return count


def _rewrite(tx: PastTransaction, turn: StoredText, text: str) -> None:
    if turn.episode == NO_EPISODE:
        tx.conversations.rewrite(turn.seq, text)
    else:
        tx.episodes.rewrite(tx.episodes.at([turn.seq])[turn.seq], text)


def _without_entries(text: str, ids: set[str], quotes: Quotes) -> str:
    """An entry may be an excerpt, so it is found by its id. The entries of other memories stay whole."""
    return "".join(
        PURGED if key in ids else piece if key else quotes.replace(piece, PURGED)
        for key, piece in split_entries(text)
    )


def _without(quotes: Quotes, value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without(quotes, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(quotes, item) for item in value]
    return quotes.replace(value, PURGED) if isinstance(value, str) else value
