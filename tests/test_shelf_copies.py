"""A process searches small shelves in copies. They must say what the store says, whoever changes it."""

import random
from contextlib import closing
from dataclasses import astuple
from itertools import product
from unittest.mock import patch

import pytest
from support.past import transcript
from support.stores import sql

from memory_server.memories import vectors
from memory_server.store import search
from memory_server.store.driver import connect
from memory_server.store.shelf_copy import ShelfCopy

THINGS = ("invoices", "order_total", "the login page", "Redis sessions", "数据库备份")
FACTS = [
    f"{thing} {fact}."
    for thing, fact in product(
        THINGS, ("must be cached for an hour", "failed in the nightly build", "moved to the billing team")
    )
]
QUERIES = ("who owns invoices and billing?", "order_total", "what broke at night? the nightly build", "备份")


def answers(memories, queries=QUERIES, **filters):
    """For each query and each hit, all the evidence."""
    return [
        {hit.memory.id: pytest.approx(astuple(hit.evidence)[:4], abs=1e-5) for hit in found}
        for found in (memories.recall(query, limit=30, **filters) for query in queries)
    ]


def in_indexes(box, monkeypatch, ask, most=0.5):
    with monkeypatch.context() as changes, box.open() as fresh:
        changes.setattr(search, "_COPIED_DOCUMENTS", most)
        return ask(fresh)


def evidence_of(memories, queries=QUERIES, **filters):
    return [
        {key: near.expected for key, near in found.items()} for found in answers(memories, queries, **filters)
    ]


@pytest.mark.parametrize("filters", [{}, {"tags": ["odd"]}])
def test_copies_and_indexes_give_the_same_evidence_alone_or_side_by_side(store, monkeypatch, filters):
    long = "The sun rose over the hills. " * 30 + "Invoices belong to the billing team."
    store.load({"text": text, "tags": ["odd"] * (n % 2)} for n, text in enumerate([*FACTS, long]))
    store.add("Invoices are in euros, everywhere.", "--scope", "global", "--tag", "odd")
    with store.open() as memories:
        copied = answers(memories, **filters)
        (focus,) = [hit.evidence.focus for hit in memories.recall(QUERIES[0]) if hit.memory.text == long]
    assert all(copied) and "billing" in long[slice(*focus)] and focus[0] > 0
    for most in (0.5, 5):
        assert in_indexes(store, monkeypatch, lambda fresh: evidence_of(fresh, **filters), most) == copied


def test_the_past_gives_the_same_passages_from_a_copy_and_from_the_indexes(box, monkeypatch):
    for n, thing in enumerate(THINGS):
        transcript(box, f"talk{n}", f"What happened to {thing}?", *FACTS[3 * n : 3 * n + 3])
    box.cli("learn")

    def passages(memories):
        asked = (*QUERIES, "How tall is Mount Kilimanjaro?")
        return [[turn.text for each in memories.recall(q, past=True) for turn in each.turns] for q in asked]

    with box.open() as memories:
        copied = passages(memories)
    assert all(copied[:-1]) and not copied[-1]
    assert in_indexes(box, monkeypatch, passages) == copied


def test_a_copy_follows_every_kind_of_change_by_another_process(store, monkeypatch):
    chance, facts = random.Random(1), iter(FACTS * 9)
    store.load({"text": text} for text in FACTS[:6])
    with store.open() as reader, store.open() as writer:

        def any_id(status="active"):
            return chance.choice(sorted((m.text, m.id) for m in writer.list(all=True) if m.status == status))[
                1
            ]

        def add_many():
            for _ in range(40):  # More than a shelf's record of changes reaches back.
                writer.remember(f"{next(facts)} Case {chance.random():.4f}.", scope="global")

        changes = [
            lambda: writer.remember(FACTS[7]),
            # The same terms and the same counts, but another vector.
            lambda: writer.edit(key := any_id(), text=f"Not {writer.get(key).text}"),
            lambda: writer.remember(FACTS[8], replaces=[any_id()]),
            lambda: writer.forget(any_id()),
            lambda: writer.restore(any_id("archived")),
            lambda: store.cli("purge", any_id(), "--yes"),
            lambda: store.load({"text": text} for text in FACTS[9:]),
            writer.undo,
            lambda: store.cli("reindex", "--all"),
            add_many,
        ]
        for change in changes:
            before = evidence_of(reader)
            change()
            with store.open() as fresh:
                assert evidence_of(reader) == answers(fresh)
        assert before != evidence_of(reader)


def test_a_copy_does_not_outlast_a_store_that_went_back_and_then_changed_as_much(box):
    box.add(FACTS[0])
    with (
        closing(connect(box.home / "memory.db")) as file,
        closing(connect(box.folder / "old.db", "rwc")) as old,
    ):
        file.backup(old)
        with box.open() as memories:
            memories.remember("Tea is served at four.")
            assert memories.recall("hot drinks in the afternoon")
            old.backup(file)
            box.add("Ships dock on Monday.")
            assert [hit.memory.text for hit in memories.recall("boats in the harbour")] == [
                "Ships dock on Monday."
            ]
            assert not memories.recall("hot drinks in the afternoon")


def test_a_copy_loses_its_vectors_when_a_reindex_drops_them(box, monkeypatch):
    box.add("Tea is served at four.")
    with box.open() as memories:
        assert memories.recall("hot drinks in the afternoon")
        monkeypatch.setattr(vectors, "fill", lambda *_: 0)  # As if it were interrupted there.
        box.cli("reindex", "--all")
        assert not memories.recall("hot drinks in the afternoon")


def test_a_search_of_more_shelves_than_are_kept_reads_none_twice(box, monkeypatch):
    monkeypatch.setattr(search, "_COPIED_DOCUMENTS", 1)
    monkeypatch.setattr(search, "_COPIES_SEARCHED", 2)
    monkeypatch.setattr(search, "_COPIES_KEPT", 2)
    for scope, fact in product(("project", "global"), FACTS[:2]):
        key = box.add(fact, "--scope", scope)
        if fact == FACTS[1]:
            box.cli("forget", key)
    with box.open() as memories, patch.object(ShelfCopy, "of", wraps=ShelfCopy.of) as read:
        assert [len(memories.recall("invoices")) for _ in range(3)] == [2, 2, 2]
    assert read.call_count == 2


def test_a_damaged_vector_costs_no_other_memory_and_its_own_is_found_by_keyword(box):
    box.load({"text": text} for text in FACTS[:4])
    sql(box, "UPDATE passages SET vector = x'0102' WHERE id = (SELECT min(id) FROM passages)")
    assert FACTS[3] in box.texts("recall", "order_total")
    assert box.texts("recall", "invoices cached for an hour")[0] == FACTS[0]
