"""Questions for the user about one memory or a pair, and their answers."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass

from sqlalchemy import ColumnElement, select

from memory_server.store.engine import Part
from memory_server.store.schema import reviews


@dataclass(frozen=True, kw_only=True)
class Question:
    id: str
    space: str
    kind: str
    first: str
    second: str | None = None
    at: str
    verdict: str | None = None


class Reviews(Part):
    def ask(self, questions: Iterable[Question]) -> None:
        """A question that was asked before, answered or not, stays as it is."""
        self._insert(reviews, [asdict(question) for question in questions])

    def answer(self, question: Question) -> None:
        self._run(reviews.delete().where(reviews.c.id == question.id))
        self.ask([question])

    def _where(self, *conditions: ColumnElement[bool]) -> list[Question]:
        query = select(reviews).where(*conditions).order_by(reviews.c.at, reviews.c.id)
        return [Question(**row._mapping) for row in self._run(query)]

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
