"""A memory, and the limits and time format that everything shares."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Any, Literal, get_args

Kind = Literal["decision", "constraint", "failure", "note", "handoff"]
Scope = Literal["project", "global"]
Status = Literal["active", "superseded", "archived"]
StatusCode = Literal[
    "forgotten",
    "replaced",
    "merged",
    "faded",
    "expired",
    "undone",
    "removed_from_file",
    "changed_in_file",
    "ended_by_record",
    "shared_file_absent",
    "retired_in_shared_file",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
STATUSES: tuple[Status, ...] = get_args(Status)

DEFAULT_SALIENCE = {"constraint": 0.9, "decision": 0.7, "handoff": 0.7, "failure": 0.6, "note": 0.4}
MIN_SALIENCE = 0.1
MAX_TEXT = 32_000
MAX_CONSTRAINT = 2_000
MAX_ITEMS = 200
MAX_ITEM = 2_000
BYTES_PER_TOKEN = 4
#: Opens everything that the product injects.
BANNER = "memory-server:"
SHARED_FOLDER = ".memory"
#: Starts the `origin` of a memory that was imported from one of the project's own files.
FROM_FILE = "file:"

#: Tags of a memory that was learned from the past, and of such a failure whose error keeps coming back.
LEARNED, RECURRING = "learned", "recurring"
#: The tag of a learned memory that belongs in every briefing.
ALWAYS = "always"

GUARD_FIELDS = ("forbid_commands", "forbid_paths", "forbid_content")
LIMIT_FIELDS = ("only_on", "only_in")
LIST_FIELDS = ("tags", "paths", "rejected", *GUARD_FIELDS, *LIMIT_FIELDS, "commands")
#: Fields added after the first release. While unset they stay out of hashes and files, so those do not change.
LATER_FIELDS = ("ask", *LIMIT_FIELDS, "commands", "quote")
TIME_FIELDS = ("expires_at", "created_at", "updated_at", "last_used_at", "fades_from")

_ID_LETTERS = "abcdefghjkmnpqrstvwxyz"
_ID_ALPHABET = _ID_LETTERS + "0123456789"


@dataclass(slots=True, kw_only=True)
class Memory:
    """One statement, in the words it was given. docs/tools.md describes the fields."""

    id: str
    kind: Kind = "note"
    text: str
    why: str | None = None
    salience: float = 0.4
    tags: list[str] = field(default_factory=list)
    paths: list[str] = field(default_factory=list)
    pinned: bool = False
    rejected: list[str] = field(default_factory=list)
    error: str | None = None
    fix: str | None = None
    forbid_commands: list[str] = field(default_factory=list)
    forbid_paths: list[str] = field(default_factory=list)
    forbid_content: list[str] = field(default_factory=list)
    scope: Scope = "project"
    expires_at: str | None = None
    project: str | None = None
    author: str | None = None
    branch: str | None = None
    source: str | None = None
    handoff: dict[str, Any] | None = None
    status: Status = "active"
    status_reason: str | None = None
    replaced_by: str | None = None
    created_at: str = ""
    updated_at: str = ""
    last_used_at: str | None = None
    fades_from: str | None = None
    origin: str | None = None
    refers_to: dict[str, Any] | None = None
    stale: str | None = None
    shared: str | None = None
    status_code: StatusCode | None = None
    ask: bool = False
    only_on: list[str] = field(default_factory=list)
    only_in: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    #: For a memory that a model wrote, the words that it is based on. They were said at `created_at`, in the
    #: first episode that `source` names.
    quote: str | None = None
    # Computed on reading, never stored.
    effective_salience: float | None = field(default=None, compare=False)
    damage: str | None = field(default=None, compare=False)
    #: The ids of the live memories that it may contradict, while nobody has settled that.
    conflicts: tuple[str, ...] = field(default=(), compare=False)
    #: Its words came through .memory/, and this user has neither written nor accepted them. It refuses nothing.
    from_repository: bool = field(default=False, compare=False)
    #: The user has called it not useful. Only what a person looks at has this filled in.
    muted: bool = field(default=False, compare=False)

    @property
    def guards(self) -> bool:
        """Whether it forbids any command, path or content."""
        return bool(self.forbid_commands or self.forbid_paths or self.forbid_content)

    @property
    def is_learned(self) -> bool:
        """Whether it was derived from the past and the user has not accepted it. Only the product sets `source`."""
        return (self.source or "").startswith(f"{LEARNED} from ")

    @property
    def is_always_shown(self) -> bool:
        """Whether it was learned, and is for every briefing."""
        return self.is_learned and ALWAYS in self.tags

    @property
    def rule_file(self) -> str | None:
        """The file of the project that it was imported from, and whose edits it follows."""
        origin = self.origin or ""
        return origin.removeprefix(FROM_FILE) if origin.startswith(FROM_FILE) else None

    @property
    def parts(self) -> list[tuple[str, str]]:
        """The prose of this memory, field by field."""
        named = {
            "text": self.text,
            "why": self.why,
            "rejected": "; ".join(self.rejected),
            "error": self.error,
            "fix": self.fix,
        }
        return [(name, value) for name, value in named.items() if value]

    @property
    def body(self) -> str:
        """What is embedded. Passage offsets count in this string."""
        return "\n".join(value for _, value in self.parts)

    def expired(self, now: datetime) -> bool:
        """Whether its `expires_at` has passed."""
        return self.expires_at is not None and parse_time(self.expires_at) <= now

    def to_json(self) -> dict[str, Any]:
        """The fields that --json shows."""
        return {name: getattr(self, name) for name in (*STORED_FIELDS, "effective_salience")}


STORED_FIELDS = tuple(f.name for f in fields(Memory) if f.compare)


def differing_fields(old: Memory, new: Memory, names: Iterable[str]) -> dict[str, tuple[Any, Any]]:
    """Those of these fields in which the two differ, each with its old and its new value."""
    pairs = {name: (getattr(old, name), getattr(new, name)) for name in names}
    return {name: values for name, values in pairs.items() if values[0] != values[1]}


def values_to_hash(memory: Memory, names: Iterable[str]) -> list[Any]:
    """The values of these fields, as ids and digests take them."""
    named = [(name, getattr(memory, name)) for name in names]
    later = [[name, value] for name, value in named if name in LATER_FIELDS and value]
    return [value for name, value in named if name not in LATER_FIELDS] + later


def digest(*values: object) -> str:
    """A short hash of JSON values, the same on every machine."""
    encoded = json.dumps(values, sort_keys=True).encode()
    return hashlib.blake2b(encoded, digest_size=12).hexdigest()


def new_id(*seed: object) -> str:
    """49 bits in ten characters, random unless seeded. The first is a letter, so it is never a number."""
    number = int(digest(*seed), 16) if seed else int.from_bytes(os.urandom(12))
    number, first = divmod(number, len(_ID_LETTERS))
    return _ID_LETTERS[first] + "".join(_ID_ALPHABET[(number >> 5 * n) & 31] for n in range(9))


def utc_now() -> datetime:
    """The present time, which is every clock's default."""
    return datetime.now(UTC)


def stamp(moment: datetime) -> str:
    """ISO 8601 in UTC. A time without a zone counts as UTC."""
    if moment.tzinfo is not None:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return moment.isoformat() + "Z"


def parse_time(text: str) -> datetime:
    """Read an ISO 8601 time. One without a zone is in UTC."""
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def size(text: str) -> int:
    """The length in UTF-8 bytes, in which budgets are kept."""
    return len(text.encode("utf-8", "replace"))


def tokens(text: str) -> int:
    """An estimate of the tokens in a text, from its size."""
    return tokens_in(size(text))


def tokens_in(byte_count: int) -> int:
    """The same, for a text of this size."""
    return -(-byte_count // BYTES_PER_TOKEN)
