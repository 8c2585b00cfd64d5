"""What was changed, and reverting it."""

from collections import Counter
from dataclasses import dataclass, field

from memory_server.core import Core
from memory_server.memories import runs as recorded
from memory_server.memories import undo as undoing
from memory_server.memories.answers import ANSWERED, REVIEW, Answer, answer_in
from memory_server.memories.reverting import Undone
from memory_server.memory import Memory
from memory_server.operations.caller import Caller
from memory_server.sharing.view import look_again
from memory_server.store.queries.history import Change, Run
from memory_server.text.escape import one_line, plural
from memory_server.upkeep.review import repeats

NOTHING_UNDONE = (
    "Nothing was undone, because all that the run changed has been changed again since. "
    "Undo the later change first, or name another run; `memserver history` lists them."
)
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
_DONE_WITH_A_PIN = _DONE | {
    "accept": "Accepted and pinned",
    "guard": "Pinned and made a guard of",
    "share": "Accepted, pinned and shared",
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
        if done := (_DONE_WITH_A_PIN if self.answer.pinned else _DONE).get(choice):
            return f"{done} the {_ASKED.get(kind, 'memory')} {quoted[0]}"
        if choice == "both":
            return f"Kept both sides of a {kind}: {' and '.join(quoted)}"
        return f"In a {kind}, kept {' over '.join(quoted if choice in ('newer', 'first') else quoted[::-1])}"


def runs(caller: Caller, limit: int = 20, offset: int = 0) -> list[Listed]:
    """The latest runs: upkeep, imports, what was learned, and answers in review."""
    return _listed(caller.core, recorded.runs(caller.core, offset + limit)[offset:])


def _listed(core: Core, found: list[tuple[Run, dict[str, int]]]) -> list[Listed]:
    asked = (run.id for run, actions in found if ANSWERED in actions)
    answers = {key: answer for key in asked if (answer := answer_in(recorded.read_run(core, key)[1]))}
    about = [key for answer in answers.values() for key in answer.about]
    texts = {key: memory.text for key, memory in recorded.memories(core, about).items()}
    # A typed rule's words are read from the past, so that no copy of them outlasts a purge.
    if any(answer.kind == "typed" for answer in answers.values()):
        texts |= {key: repeat.wording for ids, repeat in repeats(core) for key in ids}
    return [
        Listed(run, actions, answer, [texts.get(key, "") for key in answer.about])
        if (answer := answers.get(run.id))
        else Listed(run, actions)
        for run, actions in found
    ]


def one_run(caller: Caller, prefix: str) -> list[Listed]:
    """The named run, if it is one that `runs` lists."""
    run, made = recorded.read_run(caller.core, recorded.run_id(caller.core, prefix))
    actions = dict(Counter(change.action for change in made))
    return _listed(caller.core, [(run, actions)] if run else [])


def last_answer(caller: Caller) -> Listed | None:
    """The user's latest answer in review that still stands."""
    for run, actions in recorded.runs(caller.core, _RUNS_SEARCHED):
        if run.kind == REVIEW and run.author == caller.core.author and not run.undone_at:
            return _listed(caller.core, [(run, actions)])[0]
    return None


def changes(caller: Caller, run: str | None, limit: int) -> list[tuple[Change, Memory]]:
    """The latest changes, or those of one run, each with its memory."""
    return recorded.changes(caller.core, run, limit)


def why_no_undo(caller: Caller, run: str) -> str | None:
    """A sentence that says why the named run cannot be undone. None if it can."""
    return undoing.refusal(caller.core, recorded.run_id(caller.core, run))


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
    return list(recorded.memories(caller.core, undone.kept).values())
