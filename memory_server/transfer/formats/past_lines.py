"""The lines of an export that hold the past.

Each names its kind under `record`. `HEADER` comes first, and `MODELS` has the others. A turn needs its episode's
line.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, astuple
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter, model_validator

from memory_server.episode import TURN_SPEAKERS, Episode, EpisodeKind, Fix, Turn
from memory_server.memories.muting import MUTED
from memory_server.past import carrying
from memory_server.past.admission import PURGED_UNTIL
from memory_server.past.carrying import Bookmark, File, Purge
from memory_server.past.copies import KEPT_AS
from memory_server.past.keeping import PROVIDERS, SHARED_ROWS
from memory_server.store.episodes import PROMPTED_BY
from memory_server.text.escape import storable
from memory_server.text.secrets.redact import redact
from memory_server.transfer.records import Extra

#: The kind of the line that opens such an export.
HEADER = "past"


def _plain(text: str) -> str:
    if storable(text) != text or not text.isprintable():
        raise ValueError("it has a control character")
    return text


_Name = Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(_plain)]
_Id = Annotated[str, Field(pattern=r"^[a-z0-9]{10}$")]
_Hash = Annotated[str, Field(pattern=r"^[0-9a-f]{0,64}$")]
#: Up to the year 3000, beyond which Windows has no local time.
_Time = Annotated[float, Field(ge=0, le=32_503_680_000)]
_Text = Annotated[str, Field(max_length=100_000)]
_FIX = TypeAdapter(tuple[str, str, tuple[str, ...], Annotated[tuple[str, ...], Field(min_length=1)], str])


class _Read(BaseModel):
    read: dict[str, int]


#: By the start of its name, the JSON that a bookmark holds, or None for plain text.
#: The other bookmarks say how far this machine's files were read, and stay here.
_BOOKMARKS: dict[str, TypeAdapter[Any] | None] = {
    MUTED: None,
    **dict.fromkeys(carrying.READ_BY, TypeAdapter(_Read)),
    PROVIDERS: TypeAdapter(dict[str, str]),
    SHARED_ROWS: TypeAdapter(list[str | None]),
    "ended ": TypeAdapter(_Time),
    **dict.fromkeys((PROMPTED_BY, KEPT_AS, carrying.TAKEN_BACK, PURGED_UNTIL)),
}
_TIMES = TypeAdapter[list[float]](Annotated[list[_Time], Field(min_length=1)])


def _redacted_fix(text: str) -> str:
    """The store redacts a turn's text, and takes its cure as it is."""

    def cleaned(value: Any) -> Any:
        return redact(storable(value)) if isinstance(value, str) else tuple(map(cleaned, value))

    return text and Fix(*cleaned(astuple(Fix(*_FIX.validate_json(text))))).to_json()


def _turn_kind(kind: str) -> str:
    if kind not in TURN_SPEAKERS:
        raise ValueError("no turn is of that kind")
    return kind


class _Header(BaseModel):
    version: Literal[1]
    #: It holds every project and the global scope.
    everything: bool


class _Episode(BaseModel):
    id: _Id
    writer: _Name
    kind: EpisodeKind
    origin: _Name
    started_at: _Time
    ended_at: _Time
    used_at: _Time
    client: _Name | None = None
    branch: _Text | None = None
    author: _Text | None = None
    commit_hash: _Hash | None = None
    reverts: _Hash | None = None


class _Turn(BaseModel):
    episode: _Id
    kind: Annotated[str, AfterValidator(_turn_kind)]
    at: _Time
    branch: _Text | None = None
    row_id: _Name | None = None
    fingerprint: _Name
    text: _Text
    fix: Annotated[_Text, AfterValidator(_redacted_fix)] | None = None


class _File(BaseModel):
    episode: _Id
    path: _Text


class _Bookmark(BaseModel):
    writer: _Name
    name: _Name
    value: Annotated[str, AfterValidator(_plain)]

    @model_validator(mode="after")
    def _can_be_read(self) -> Self:
        prefix = next((each for each in _BOOKMARKS if self.name.startswith(each)), None)
        if prefix is None:
            raise ValueError("no bookmark has that name")
        if prefix == PURGED_UNTIL:
            _TIMES.validate_python(list(map(float, self.value.split())))
        elif form := _BOOKMARKS[prefix]:
            form.validate_python(json.loads(self.value), strict=True)
        return self


class _Purge(BaseModel):
    writer: _Name
    digest: _Hash


#: By the kind of each line, what it is checked with, and the record that it stands for.
MODELS: dict[str, type[BaseModel]] = {
    HEADER: _Header,
    "episode": _Episode,
    "turn": _Turn,
    "file": _File,
    "bookmark": _Bookmark,
    "purged_past": _Purge,
}
RECORDS = {"episode": Episode, "turn": Turn, "file": File, "bookmark": Bookmark, "purged_past": Purge}
_KINDS = {record: kind for kind, record in RECORDS.items()}


def header(*, everything: bool) -> Extra:
    """The first line."""
    return Extra(HEADER, {"version": 1, "everything": everything})


def written(records: Iterable[carrying.Record]) -> Iterator[Extra]:
    """The lines for those records that mean something on another machine."""
    for record in records:
        if not isinstance(record, Bookmark) or record.name.startswith(tuple(_BOOKMARKS)):
            kind, values = _KINDS[type(record)], asdict(record)
            yield Extra(kind, {n: values[n] for n in MODELS[kind].model_fields if values[n] is not None})
