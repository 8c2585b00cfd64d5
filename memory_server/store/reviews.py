"""Questions for the user about one memory or a pair, and their answers."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace

from sqlalchemy import ColumnElement, select

from memory_server.store.engine import Queries
from memory_server.store.schema import reviews
from memory_server.store.shared_view import SharedStamp


@dataclass(frozen=True, kw_only=True)
class Question:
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
        """A question that was asked before, answered or not, stays as it is."""
        asked = list(questions)
        self._insert(reviews, [asdict(each) | {"asked_in": each.asked_in or run} for each in asked])
        SharedStamp(self._engine, self._connection).renew(
            each.space for each in asked if each.kind == "shared"
        )

    def ask_again(self, question: Question, run: str | None) -> None:
        """Put the question in the place of any earlier one with its id, whatever that one's answer."""
        self._execute(reviews.delete().where(reviews.c.id == question.id))
        self.ask([question], run)

    def answer(self, question: Question, verdict: str, run: str | None = None) -> None:
        earlier = self.get([question.id]).get(question.id)
        answered = replace(question, verdict=verdict, answered_in=run)
        self.ask_again(answered, earlier.asked_in if earlier else run)

    def take_back(self, run: str) -> list[str]:
        """Drop a run's answers, and its questions that nobody has answered. Gives the memories of those."""
        self._execute(
            reviews.update().where(reviews.c.answered_in == run).values(verdict=None, answered_in=None)
        )
        dropped = reviews.delete().where(reviews.c.asked_in == run, reviews.c.verdict.is_(None))
        rows = self._execute(dropped.returning(reviews.c.first, reviews.c.second)).all()
        return [key for row in rows for key in row if key]

    def _where(self, *conditions: ColumnElement[bool]) -> list[Question]:
        query = select(reviews).where(*conditions).order_by(reviews.c.at, reviews.c.id)
        return [Question(**row._mapping) for row in self._execute(query)]

    def get(self, ids: Iterable[str]) -> dict[str, Question]:
        return {question.id: question for question in self._where(self._among(reviews.c.id, ids))}

    def in_spaces(self, spaces: Sequence[str], *, answered: bool | None = False) -> list[Question]:
        state = [] if answered is None else [reviews.c.verdict.is_not(None) == answered]
        return self._where(self._among(reviews.c.space, spaces), *state)

    def open_conflicts(self, ids: Sequence[str]) -> list[Question]:
        columns = "id, space, kind, first, second, at, verdict"
        rows = self._sql(
            f"SELECT {columns} FROM reviews WHERE first IN :ids OR second IN :ids ORDER BY at, id",
            ids=list(ids),
        )
        asked = (Question(**dict(zip(columns.split(", "), row, strict=True))) for row in rows)
        return [question for question in asked if question.kind == "conflict" and not question.verdict]

    def erase(self, ids: Sequence[str]) -> None:
        self._sql("DELETE FROM reviews WHERE first IN :ids OR second IN :ids", ids=list(ids))
