"""The one way from a query to memories. Its callers differ only by their `Options`.

The stages, in order: candidates from both indexes, loading the best, successors, ranking, a parent
repository's rules, the caller's own test, reranking, paging, and conflicts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

from memory_server.core import Core
from memory_server.errors import ModelUnavailable
from memory_server.memories.browse import build_filter
from memory_server.memories.fading import with_salience
from memory_server.memories.limits import out_of_reach
from memory_server.memories.questions import with_conflicts
from memory_server.memories.replacements import successor
from memory_server.memories.staleness import with_staleness
from memory_server.memory import Memory, stamp
from memory_server.search import reranking
from memory_server.search.candidates import SearchQuery, add_half_typed, find_candidates
from memory_server.search.ranking import Evidence, Hit, Score, rank, relevance
from memory_server.store import Store, Transaction
from memory_server.store.queries.memories import Filter
from memory_server.text.terms import terms

#: How many candidates each index gives, unless more hits than that are wanted.
_DEPTH = 60
#: Loaded beyond what is wanted, since some candidates turn out expired, or lead to the same successor.
_SPARE = 6
#: Beside a hit, so many of the memories that it may contradict are shown.
_RIVALS_SHOWN = 2


@dataclass(frozen=True, kw_only=True)
class Options:
    """What to search, and which of the optional stages to run."""

    limit: int
    offset: int = 0
    kind: str | None = None
    tags: Sequence[str] = ()
    paths: Sequence[str] = ()
    #: Only memories that were created from `since` on and before `until`.
    since: str | None = None
    until: str | None = None
    #: Which statuses may match. A superseded match stands for its successor, unless `as_stored` is set.
    statuses: Sequence[str] = ("active",)
    #: Search this store in place of the core's own. It holds the project under the same key.
    store: Store | None = None
    #: How many candidates each index gives. The default suits `limit`.
    depth: int | None = None
    #: The last word of the query may be unfinished.
    half_typed: bool = False
    #: Only candidates with such evidence are loaded.
    admits: Callable[[Evidence], bool] | None = None
    #: Give each match as it is, in force or not.
    as_stored: bool = False
    #: Give memories whatever branches and folders they are limited to.
    anywhere: bool = False
    #: Mark the memories whose files have changed or gone.
    check_files: bool = True
    #: Keep weak matches, for a caller that has a test of its own.
    keep_weak: bool = False
    #: In a submodule, add the matching rules of the repository around it.
    parent_rules: bool = True
    #: The caller's own test of each hit.
    keeps: Callable[[Hit], bool] | None = None
    #: Let the reranker, if there is one, order the best hits.
    rerank: bool = True
    #: Wait for the reranker to load. Otherwise it is used only if it is loaded already.
    wait_for_reranker: bool = False
    #: Put beside each hit the memories that it may contradict.
    conflicts: bool = False


@dataclass(frozen=True)
class Found:
    """One page of hits, the best first."""

    hits: list[Hit]
    #: Whether more matches follow these.
    more: bool = False
    #: An archived memory that matches well, when no memory in force does.
    archived: Memory | None = None
    notices: list[str] = field(default_factory=list)

    @property
    def memories(self) -> list[Memory]:
        """The hits without their scores."""
        return [hit.memory for hit in self.hits]


def search(core: Core, query: SearchQuery, options: Options) -> Found:
    """Run every stage in one read transaction of each store. Nothing is written, and no use is noted."""
    first, *others = [core.with_store(options.store)] if options.store else core.stores
    if not others:
        return _search_store(first, query, options)
    end = options.offset + options.limit
    own, *learned = (
        _search_store(each, query, replace(options, offset=0, limit=end)) for each in (first, *others)
    )
    hits = [
        *own.hits,
        *(hit for found in learned for hit in found.hits if hit.evidence.sure or options.keep_weak),
    ]
    hits.sort(key=lambda hit: -(hit.score.total if hit.score else 0))
    return replace(own, hits=hits[options.offset : end], more=own.more or len(hits) > end)


def _search_store(core: Core, query: SearchQuery, options: Options) -> Found:
    ready = bool(options.rerank and core.reranker and core.reranker.ready)
    found = _run_stages(core, query, options, reranks=ready)
    has_choice = options.offset + len(found.hits) + found.more > 1
    if ready or not (has_choice and options.rerank and options.wait_for_reranker and core.reranker):
        return found
    # The reranker is slow to load, so that happens only when it is needed, and outside the transaction.
    try:
        core.reranker.get(wait_for_download=core.wait_for_download)
    except ModelUnavailable as error:
        return replace(found, notices=[*found.notices, f"Not reranked. {error}"])
    return _run_stages(core, query, options, reranks=True)


def _run_stages(core: Core, query: SearchQuery, options: Options, *, reranks: bool) -> Found:
    end, notices = options.offset + options.limit, []
    count = max(end + 1, reranking.RERANKED if reranks else 0)

    with core.read() as tx:
        if query.vector and tx.index.model not in (None, core.embedder.name):
            notices.append("Keyword search only, since this store was indexed with another model.")
        wanted = build_filter(
            core,
            tx,
            options.paths,
            kind=options.kind,
            tags=options.tags,
            statuses=options.statuses,
            since=options.since,
            until=options.until,
        )
        hits, archived = _search_project(core, tx, query, options, wanted, count)
        if options.parent_rules and not options.paths:
            hits = _with_parent_rules(core, tx, query, options, hits, count)
        hits = list(filter(options.keeps, hits))
        if reranks and core.reranker:
            hits = reranking.reranked(core.reranker.get(), query.text, hits)
        page = hits[options.offset : end]
        if options.conflicts:
            page = with_rivals(core, tx, page)
        else:
            with_conflicts(core, tx, (hit.memory for hit in page))
    return Found(page, len(hits) > end, None if hits else archived, notices)


def _search_project(
    core: Core, tx: Transaction, query: SearchQuery, options: Options, wanted: Filter, count: int
) -> tuple[list[Hit], Memory | None]:
    """Up to `count` ranked hits of one project and the global scope, and the best archived match."""
    evidence, memories = _load_best(core, tx, query, options, wanted, count)
    if options.as_stored:
        return _ranked(core, tx, evidence, memories, memories, options)[:count], None

    now = core.clock()
    in_force, archived = _in_force(core, tx, evidence, memories, wanted)
    if not wanted.valid_at and any(m.status == "active" and m.expired(now) for m in memories.values()):
        # Expired memories took places. That is rare, since upkeep archives them, so only now is the slower
        # search that filters them out worth it.
        unexpired = replace(wanted, valid_at=stamp(now))
        return _search_project(core, tx, query, options, unexpired, count)[0], archived
    if not (options.anywhere or all(map(core.reaches, in_force.values()))):
        # Memories that apply on other branches or in other folders took places. Search again without them.
        if elsewhere := set(out_of_reach(core, tx)).difference(wanted.without):
            here = replace(wanted, without=[*wanted.without, *elsewhere])
            return _search_project(core, tx, query, options, here, count)[0], archived
        in_force = {seq: memory for seq, memory in in_force.items() if core.reaches(memory)}
    hits = _ranked(core, tx, evidence, memories, in_force, options)
    others = _matches_in_shared_files(core, tx, query, wanted, hits)
    return [*(hit for hit in others if options.anywhere or core.reaches(hit.memory)), *hits][:count], archived


def _load_best(
    core: Core, tx: Transaction, query: SearchQuery, options: Options, wanted: Filter, count: int
) -> tuple[dict[int, Evidence], dict[int, Memory]]:
    """The evidence for every candidate, and the most relevant ones as memories, the best first. Both by seq."""
    active, retired = find_candidates(core, tx, query, wanted, options.depth or max(_DEPTH, count + _SPARE))
    if options.as_stored:
        active, retired = active | retired, {}
    if options.half_typed:
        active = add_half_typed(tx, query, wanted, active)
    evidence = active | {seq: found for seq, found in retired.items() if found.sure}
    if options.admits:
        evidence = {seq: found for seq, found in evidence.items() if options.admits(found)}

    rough = relevance(evidence)
    order = [seq for _, seq in sorted([(a + b, seq) for seq, (a, b) in rough.items()], reverse=True)]
    active_order = [seq for seq in order if seq in active]
    # A shared memory may be active in the index and not in this checkout, so each difference gets a place.
    best = active_order[: count + _SPARE + len(core.shared.differences)]
    # Ranking gives nothing unless one match is sure, so the best sure one is always among them.
    best += islice((seq for seq in active_order if evidence[seq].sure), 1)
    best += [seq for seq in order if seq in retired][:_SPARE]

    stored = tx.memories.at(best)
    loaded = {seq: stored[seq] for seq in order if seq in stored}
    if options.check_files:
        loaded = {seq: with_staleness(memory, core.tree) for seq, memory in loaded.items()}
    return evidence, dict(zip(loaded, with_salience(core, tx, loaded.values()), strict=True))


def _in_force(
    core: Core, tx: Transaction, evidence: dict[int, Evidence], memories: dict[int, Memory], wanted: Filter
) -> tuple[dict[int, Memory], Memory | None]:
    """For each match, the memory in force that it stands for; and the best sure match that is archived."""
    in_force, archived = {}, None
    for seq, matched in memories.items():
        current = successor(core, tx, matched)
        if core.live([current]) and wanted.kind in (None, current.kind):
            in_force[seq] = current
        elif archived is None and evidence[seq].sure and matched.status != "superseded":
            archived = current
    return in_force, archived


def _ranked(
    core: Core,
    tx: Transaction,
    evidence: dict[int, Evidence],
    matched: dict[int, Memory],
    shown: dict[int, Memory],
    options: Options,
) -> list[Hit]:
    """One hit for each memory in `shown`, with the score of the best match that leads to it."""
    hits: dict[str, Hit] = {}
    scores = rank({seq: evidence[seq] for seq in shown}, matched, core.clock(), keep_weak=options.keep_weak)
    for seq, score in scores.items():
        memory = shown[seq]
        if memory.id in hits:
            continue
        if memory is matched[seq]:
            hits[memory.id] = Hit(memory, score, evidence[seq])
        else:
            # The closest passage is one of the older text, so it says nothing of the successor's.
            unfocused = replace(evidence[seq], focus=None)
            hits[memory.id] = Hit(with_salience(core, tx, [memory])[0], score, unfocused, matched[seq].id)
    return list(hits.values())


def _matches_in_shared_files(
    core: Core, tx: Transaction, query: SearchQuery, wanted: Filter, hits: list[Hit]
) -> list[Hit]:
    """The shared memories that match as this checkout words them. The indexes hold only the stored wording."""
    if wanted.narrow or not core.shared.differences:
        return []
    found, known = [], {hit.memory.id for hit in hits}
    for memory in core.live(tx.memories.get(core.shared.differences).values()):
        share = len(query.terms.keys() & terms(memory.body)) / max(len(query.terms), 1)
        if memory.id not in known and (evidence := Evidence(coverage=share)).sure:
            found.append(Hit(with_salience(core, tx, [memory])[0], Score(0, share, 0, 0), evidence))
    return found


def _with_parent_rules(
    core: Core, tx: Transaction, query: SearchQuery, options: Options, hits: list[Hit], count: int
) -> list[Hit]:
    """In a submodule, merge in the constraints of each repository around it that surely match."""
    if core.parent is None or options.kind not in (None, "constraint"):
        return hits
    parent = core.parent.at(core.about([]).places)
    rules = parent.filter(spaces=[parent.project], kind="constraint", tags=options.tags)
    inherited, _ = _search_project(parent, tx.seen_through(parent.shared), query, options, rules, count)
    merged = [*hits, *(hit for hit in inherited if hit.evidence.sure)]
    merged.sort(key=lambda hit: -(hit.score.total if hit.score else 0))
    return _with_parent_rules(parent, tx, query, options, merged[:count], count)


def with_rivals(core: Core, tx: Transaction, hits: list[Hit]) -> list[Hit]:
    """The hits, each beside the memories that it may contradict, the newer first."""
    found = {hit.memory.id: hit for hit in hits}
    marked = with_conflicts(core, tx, (hit.memory for hit in hits))
    absent = {key for memory in marked for key in memory.conflicts[:_RIVALS_SHOWN]} - found.keys()
    rivals = (
        with_conflicts(core, tx, with_salience(core, tx, tx.memories.get(absent).values())) if absent else []
    )
    everything = found | {memory.id: Hit(memory) for memory in rivals if core.reaches(memory)}
    ordered: dict[str, Hit] = {}
    for hit in hits:
        group = [hit, *(everything[key] for key in hit.memory.conflicts[:_RIVALS_SHOWN] if key in everything)]
        for member in sorted(group, key=lambda each: each.memory.created_at, reverse=True):
            ordered.setdefault(member.memory.id, member)
    return list(ordered.values())
