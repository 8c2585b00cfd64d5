"""Finding memories."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace

from memory_server.core import Core
from memory_server.errors import InvalidInput, ModelUnavailable, StoreError
from memory_server.inputs import Query
from memory_server.memories import vectors
from memory_server.memories.browse import build_filter
from memory_server.memories.fading import with_salience
from memory_server.memories.replacements import successor
from memory_server.memories.staleness import what_changed, with_staleness
from memory_server.memory import STATUSES, Memory, stamp
from memory_server.search.candidates import SearchQuery, find_candidates, prepare_query
from memory_server.search.ranking import Evidence, Score, rank, relevance
from memory_server.store import Transaction
from memory_server.store.memories import Filter
from memory_server.text.escape import plural
from memory_server.text.terms import terms

_DEPTH = 60
_SPARE = 6
_RERANKED = 30
_FILLED_FIRST = 50


@dataclass(frozen=True)
class Hit:
    memory: Memory
    score: Score | None = None
    evidence: Evidence = field(default_factory=Evidence)
    #: The superseded memory that matched, if this is its successor.
    replaces: str | None = None
    #: Ids that it may contradict, until that is settled.
    conflicts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recalled:
    query: Query
    hits: list[Hit]
    #: Whether more matches follow these.
    more: bool = False
    #: An archived memory that matches well, when no live one does.
    archived: Memory | None = None
    notices: list[str] = field(default_factory=list)


def search(
    core: Core, tx: Transaction, query: SearchQuery, wanted: Filter, count: int
) -> tuple[list[Hit], Memory | None]:
    """Up to `count` live matches, the best first; and the best archived one."""
    hits, archived = _search_project(core, tx, query, wanted, count)
    if (parent := core.parent) and wanted.kind in (None, "constraint") and wanted.paths is None:
        rules = parent.filter(spaces=[parent.project], kind="constraint", tags=wanted.tags)
        hits += [
            hit
            for hit in search(parent, tx.seen_through(parent.shared), query, rules, count)[0]
            if hit.evidence.sure
        ]
        hits.sort(key=lambda hit: -(hit.score.total if hit.score else 0))
    return hits[:count], archived


def _search_project(
    core: Core, tx: Transaction, query: SearchQuery, wanted: Filter, count: int
) -> tuple[list[Hit], Memory | None]:
    active, retired = find_candidates(core, tx, query, wanted, max(_DEPTH, count + _SPARE))
    found = active | {seq: evidence for seq, evidence in retired.items() if evidence.sure}
    rough = relevance(found)
    order = sorted(found, key=lambda seq: (-sum(rough[seq]), -seq))
    best = [seq for seq in order if seq in active][: count + _SPARE + len(core.shared.differences)]
    best += [seq for seq in order if seq in active and active[seq].sure][:1]
    stored = tx.memories.at([*best, *[seq for seq in order if seq in retired][:_SPARE]])
    current = (with_staleness(memory, core.tree) for memory in stored.values())
    memories = dict(zip(stored, with_salience(core, tx, current), strict=True))

    now, standing_in, archived = core.clock(), {}, None
    for seq in (seq for seq in order if seq in memories):
        memory = successor(core, tx, memories[seq])
        if memory.status == "active" and not memory.expired(now) and wanted.kind in (None, memory.kind):
            standing_in[seq] = memory
        elif archived is None and found[seq].sure and memories[seq].status != "superseded":
            archived = memory
    if not wanted.valid_at and any(m.status == "active" and m.expired(now) for m in memories.values()):
        # Rare, since upkeep archives them, so only now is the slower, filtered search worth it.
        return _search_project(core, tx, query, replace(wanted, valid_at=stamp(now)), count)[0], archived
    hits: dict[str, Hit] = {}
    for seq, score in rank({seq: found[seq] for seq in standing_in}, memories, now).items():
        memory = standing_in[seq]
        if memory is memories[seq]:
            hits.setdefault(memory.id, Hit(memory, score, found[seq]))
        elif memory.id not in hits:
            evidence = replace(found[seq], focus=None)
            hits[memory.id] = Hit(with_salience(core, tx, [memory])[0], score, evidence, memories[seq].id)
    return [*_unindexed(core, tx, query, wanted, hits), *hits.values()][:count], archived


def _unindexed(
    core: Core, tx: Transaction, query: SearchQuery, wanted: Filter, hits: dict[str, Hit]
) -> list[Hit]:
    """The indexes hold one wording of a shared memory. This checkout's may be another, found by its terms."""
    found = []
    for memory in core.live(tx.memories.get(core.shared.differences).values()) if not wanted.narrow else ():
        share = len(query.terms.keys() & terms(memory.body)) / max(len(query.terms), 1)
        if memory.id not in hits and (evidence := Evidence(coverage=share)).sure:
            found.append(Hit(with_salience(core, tx, [memory])[0], Score(0, share, 0, 0), evidence))
    return found


def recall(core: Core, query: Query) -> Recalled:
    """Search, or fetch by id. The caller reports with `mark_used` what it then shows."""
    if query.ids:
        with core.read() as tx:
            holders = [(core.holder_of(tx, key), key) for key in query.ids]
            named = (
                with_salience(
                    each, tx, [with_staleness(each.find(tx.seen_through(each.shared), key), each.tree)]
                )[0]
                for each, key in holders
            )
            return Recalled(query, list(map(Hit, named)))
    if not (query.query or query.kind or query.tags or query.paths):
        raise InvalidInput("Give a `query`, or `ids`, or a filter: `kind`, `tags` or `paths`.")
    notices = [] if core.project else ["No project is known here, so only global memories were searched."]
    end, archived = query.offset + query.limit, None
    filters = query.model_dump(include={"kind", "tags", "paths"})
    if query.query:
        asked = prepare_query(core, query.query)
        notices += [f"Keyword search only. {asked.notice}"] if asked.notice else _catch_up(core)
        with core.read() as tx:
            wanted = build_filter(core, tx, **filters, statuses=STATUSES)
            hits, archived = search(core, tx, asked, wanted, max(end + 1, _RERANKED if core.reranker else 0))
        try:
            hits = _reranked(core, query.query, hits[:_RERANKED]) + hits[_RERANKED:]
        except ModelUnavailable as error:
            notices.append(f"Not reranked. {error}")
    else:
        with core.read() as tx:
            listed = core.live(
                tx.memories.find(build_filter(core, tx, **filters, valid_at=stamp(core.clock())), end + 1)
            )
            hits = [
                Hit(memory)
                for memory in with_salience(core, tx, (with_staleness(m, core.tree) for m in listed))
            ]
    shown = _with_conflicts(core, hits[query.offset : end])
    _keep_marks(
        core,
        [
            m
            for m in (hit.memory for hit in shown)
            if m.refers_to and not m.shared and m.project == core.project
        ],
    )
    return Recalled(query, shown, len(hits) > end, None if hits else archived, notices)


def _with_conflicts(core: Core, hits: list[Hit]) -> list[Hit]:
    """Until a conflict is settled, both sides come together, the newer first."""
    if not hits:
        return hits
    with core.read() as tx:
        asked = tx.reviews.open_conflicts([hit.memory.id for hit in hits])
        sides = (
            tx.memories.get(key for q in asked for key in (q.first, q.second or "")).values() if asked else []
        )
        live = {m.id: m for m in with_salience(core, tx, core.live(sides)) if core.space_of(m) in core.spaces}
    rivals = defaultdict(list)
    for first, second in ((q.first, q.second) for q in asked if q.first in live and q.second in live):
        rivals[first].append(second)
        rivals[second].append(first)
    found, ordered = {hit.memory.id: hit for hit in hits}, dict[str, Hit]()
    for key in found:
        group = [found.get(member) or Hit(live[member]) for member in (key, *rivals[key][:2])]
        for hit in sorted(group, key=lambda hit: hit.memory.created_at, reverse=True):
            ordered.setdefault(hit.memory.id, replace(hit, conflicts=tuple(rivals[hit.memory.id][:3])))
    return list(ordered.values())


def _keep_marks(core: Core, seen: list[Memory]) -> None:
    """Store what this recall noticed about the files, so that fading and review know of it too."""
    if not (seen and core.settings.upkeep):
        return
    with core.read() as tx:
        stored = tx.memories.get(memory.id for memory in seen)
    if changed := [
        m.id
        for m in seen
        if m.id in stored and (m.stale, m.paths) != (stored[m.id].stale, stored[m.id].paths)
    ]:
        with suppress(StoreError), core.store.write(core.spaces, durable=False, wait=1) as tx:
            for old in tx.memories.get(changed).values():
                new = with_staleness(old, core.tree)
                tx.memories.update(old, new, core.cause(), what_changed(old, new), new.stale)


def _catch_up(core: Core) -> list[str]:
    """Embed what was stored while the model was away, if that is little."""
    with core.read() as tx:
        missing = tx.index.count_unembedded(core.spaces)
    if 0 < missing <= _FILLED_FIRST:
        with suppress(StoreError, ModelUnavailable):
            missing -= vectors.fill(core, core.spaces)
    return [f"{plural(missing, 'memory')} without vectors yet: found by keyword only."] if missing else []


def _reranked(core: Core, query: str, hits: list[Hit]) -> list[Hit]:
    if core.reranker is None or len(hits) < 2:
        return hits
    # The start names the subject, and the closest passage may lie far from it.
    texts = []
    for hit in hits:
        start, stop = hit.evidence.focus or (0, 0)
        texts.append(hit.memory.body[:600] + " " + hit.memory.body[max(start, 600) : stop])
    verdicts = core.reranker.get(wait_for_download=core.wait_for_download).score(query, texts)
    # The reranker's probabilities crowd at both ends, so its order counts and not its numbers.
    places = sorted(range(len(hits)), key=lambda n: -verdicts[n])
    bonus = {n: 4 / (2 + place) for place, n in enumerate(places)}
    scored = [(replace(hit.score, rerank=bonus[n]), hit) for n, hit in enumerate(hits) if hit.score]
    return [replace(hit, score=score) for score, hit in sorted(scored, key=lambda pair: -pair[0].total)]
