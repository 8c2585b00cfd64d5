"""Questions for the user about one memory or a pair, and their answers."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace

import sqlalchemy as sa

from memory_server.store.queries.base import Queries, among
from memory_server.store.queries.meta import SharedStamp
from memory_server.store.tables import reviews

_QUESTIONS = sa.select(reviews).order_by(reviews.c.at, reviews.c.id)
_IS_ABOUT = among(reviews.c.first, "ids") | among(reviews.c.second, "ids")
_OPEN_CONFLICTS = _QUESTIONS.where(_IS_ABOUT, reviews.c.kind == "conflict", reviews.c.verdict.is_(None))


@dataclass(frozen=True, kw_only=True)
class Question:
    """A question about the memory `first`, or about the pair `first` and `second`. It is open until it has a verdict."""

    id: str
    space: str
    kind: str
    first: str
    second: str | None = None
    at: str
    verdict: str | None = None
    #: The runs that asked and that answered it, so that undo can take either back.
    asked_in: str | None = None
    answered_in: str | None = None


class Reviews(Queries):
    def ask(self, questions: Iterable[Question], run: str | None = None) -> None:
        """Add questions. One that was asked before, answered or not, stays as it is."""
        asked = list(questions)
        self._insert_or_skip(reviews, [asdict(each) | {"asked_in": each.asked_in or run} for each in asked])
        self._renew_stamps(asked)

    def ask_again(self, question: Question, run: str | None) -> None:
        """Put the question in the place of any earlier one with its id, whatever that one's answer."""
        self._execute(reviews.delete().where(reviews.c.id == question.id))
        self.ask([question], run)

    def answer(self, question: Question, verdict: str, run: str | None = None) -> None:
        """Record the verdict on a question, and the run that gave it."""
        earlier = self.get([question.id]).get(question.id)
        answered = replace(question, verdict=verdict, answered_in=run)
        self.ask_again(answered, earlier.asked_in if earlier else run)

    def take_back(self, run: str) -> list[Question]:
        """Drop a run's answers and its unanswered questions. Returns the questions that this has changed."""
        unanswered = (reviews.c.asked_in == run) & reviews.c.verdict.is_(None)
        taken = self._where((reviews.c.answered_in == run) | unanswered)
        self._execute(
            reviews.update().where(reviews.c.answered_in == run).values(verdict=None, answered_in=None)
        )
        self._execute(reviews.delete().where(unanswered))
        self._renew_stamps(taken)
        return taken

    def _renew_stamps(self, changed: Sequence[Question]) -> None:
        SharedStamp(self._database, self._connection).renew(q.space for q in changed if q.kind == "shared")

    def _where(self, *conditions: sa.ColumnElement[bool]) -> list[Question]:
        return [Question(**row) for row in self._execute(_QUESTIONS.where(*conditions)).mappings()]

    def get(self, ids: Iterable[str]) -> dict[str, Question]:
        """Those of these questions that exist, by id."""
        return {question.id: question for question in self._where(self._among(reviews.c.id, ids))}

    def in_spaces(self, spaces: Sequence[str], *, answered: bool | None = False) -> list[Question]:
        """The open questions in these spaces, oldest first. `answered` chooses the answered ones, or with None all."""
        state = [] if answered is None else [reviews.c.verdict.is_not(None) == answered]
        return self._where(self._among(reviews.c.space, spaces), *state)

    def open_conflicts(self, ids: Sequence[str]) -> list[Question]:
        """The unanswered questions of conflict that involve any of these memories."""
        return [Question(**row) for row in self._execute(_OPEN_CONFLICTS, {"ids": list(ids)}).mappings()]

    def erase(self, ids: Sequence[str]) -> None:
        """Delete every question about these memories."""
        self._execute(reviews.delete().where(_IS_ABOUT), {"ids": list(ids)})
