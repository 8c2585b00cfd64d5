"""What was changed, and reverting it."""

from collections import Counter
from dataclasses import dataclass, field, replace

from memory_server.core import Core
from memory_server.memories import undo as undoing
from memory_server.memories.answers import ANSWERED, REVIEW, Answer, answer_in
from memory_server.memories.undo import Undone
from memory_server.memory import Memory
from memory_server.operations.caller import Caller
from memory_server.sharing.view import look_again
from memory_server.store.queries.history import Change, Run
from memory_server.text.escape import one_line, plural
from memory_server.upkeep.review import repeats

NOTHING_UNDONE = "Nothing was undone, because all that the run changed has been changed again since."
_TEXT_WIDTH = 100
#: So many of the latest runs are searched for the last answer.
_RUNS_SEARCHED = 100
_DONE = {
    "accept": "Accepted",
    "decline": "Declined",
    "forget": "Forgot",
    "edit": "Edited",
    "guard": "Made a guard of",
    "share": "Accepted and shared",
    "keep": "Kept",
}
_ASKED = {
    "learned": "learned memory",
    "stale": "stale memory",
    "typed": "typed rule",
    "shared": "shared rule",
}


@dataclass(frozen=True)
class Listed:
    run: Run
    #: How often it took each action.
    actions: dict[str, int]
    #: For an answer in review, what it was, and the texts that it was about.
    answer: Answer | None = None
    texts: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        """What was asked and answered, or else the counts."""
        if self.answer is None:
            return ", ".join(f"{count:,} {action}" for action, count in self.actions.items())
        kind, choice = self.answer.kind, self.answer.choice
        quoted = [f"“{one_line(text, _TEXT_WIDTH)}”" if text else "(purged)" for text in self.texts]
        if choice in _DONE:
            return f"{_DONE[choice]} the {_ASKED.get(kind, 'memory')} {quoted[0]}"
        if choice == "both":
            return f"Kept both sides of a {kind}: {' and '.join(quoted)}"
        return f"In a {kind}, kept {' over '.join(quoted if choice == 'newer' else quoted[::-1])}"


def runs(caller: Caller, limit: int = 20, offset: int = 0) -> list[Listed]:
    """The latest runs: upkeep, imports, what was learned, and answers in review."""
    return _with_answers(caller.core, _latest(caller.core, offset + limit)[offset:])


def _latest(core: Core, limit: int) -> list[Listed]:
    found: dict[str, Listed] = {}
    for each in core.stores:
        for run, actions in undoing.runs(each, limit):
            earlier = found[run.id].actions if run.id in found else {}
            found[run.id] = Listed(run, dict(Counter(earlier) + Counter(actions)))
    return sorted(found.values(), key=lambda each: each.run.at, reverse=True)[:limit]


def _with_answers(core: Core, listed: list[Listed]) -> list[Listed]:
    asked = (each.run.id for each in listed if ANSWERED in each.actions)
    answers = {key: answer for key in asked if (answer := answer_in(undoing.read_run(core, key)[1]))}
    about = [key for answer in answers.values() for key in answer.about]
    texts = {key: memory.text for key, memory in undoing.memories(core, about).items()}
    # A typed rule's words are read from the past, so that no copy of them outlasts a purge.
    if any(answer.kind == "typed" for answer in answers.values()):
        texts |= {key: repeat.wording for ids, repeat in repeats(core) for key in ids}
    return [
        replace(each, answer=answer, texts=[texts.get(key, "") for key in answer.about])
        if (answer := answers.get(each.run.id))
        else each
        for each in listed
    ]


def one_run(caller: Caller, prefix: str) -> list[Listed]:
    """The named run, if it is one that `runs` lists."""
    run, made = undoing.read_run(caller.core, undoing.run_id(caller.core, prefix))
    actions = dict(Counter(change.action for change in made))
    return _with_answers(caller.core, [Listed(run, actions)] if run else [])


def last_answer(caller: Caller) -> Listed | None:
    """The user's latest answer in review that still stands."""
    own = (each for each in _latest(caller.core, _RUNS_SEARCHED) if each.run.author == caller.core.author)
    standing = [each for each in own if each.run.kind == REVIEW and not each.run.undone_at]
    return next(iter(_with_answers(caller.core, standing[:1])), None)


def changes(caller: Caller, run: str | None, limit: int) -> list[tuple[Change, Memory]]:
    """The latest changes, or those of one run, each with its memory."""
    return undoing.changes(caller.core, run, limit)


def why_no_undo(caller: Caller, run: str) -> str | None:
    """A sentence that says why the named run cannot be undone. None if it can."""
    return undoing.refusal(caller.core, undoing.run_id(caller.core, run))


def undo(caller: Caller, run: str | None = None) -> Undone:
    """Revert the named run, or the latest upkeep or import."""
    done = undoing.undo(caller.core, run)
    look_again(caller.core)
    return done


def outcome(undone: Undone) -> str:
    """What an undo that changed something has changed, in a few words."""
    parts = [f"{plural(len(undone.reverted), 'memory')} reverted"] * bool(undone.reverted)
    parts += ["the answer taken back"] * (undone.kind == REVIEW)
    parts += [f"{plural(undone.withdrawn, 'question')} withdrawn"] * bool(undone.withdrawn)
    return ", ".join(parts)


def kept_memories(caller: Caller, undone: Undone) -> list[Memory]:
    """The memories that an undo left alone, because they were changed again later."""
    return list(undoing.memories(caller.core, undone.kept).values())
