"""What a server does before it has taken a call in, and after it has replied."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from support.harness import ids_in
from support.stores import sql

from memory_server.store.driver import connect

pytestmark = pytest.mark.full

PAIRS = {
    "Which payment methods are accepted?": "Customers pay by bank transfer or by card.",
    "What is the pet called?": "Our office dog is named Rex.",
    "When do we get lunch?": "The canteen serves meals at noon.",
}


def wait_for(box, query):
    deadline = time.monotonic() + 20
    while not sql(box, query):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_use_and_the_vector_are_stored_with_no_further_call_and_when_the_client_leaves_at_once(box):
    with box.serving() as agent:
        key = agent.remember("Customers pay by card.")
        wait_for(box, "SELECT id FROM passages")
        with closing(connect(box.home / "memory.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            assert ids_in(agent("recall", query="payment")) == [key]  # It does not wait for the lock.
            other.rollback()
    assert box.json("show", key)["last_used_at"]


def test_calls_side_by_side_get_their_own_answers_and_wrong_ones_their_errors(box):
    with box.serving() as agent, ThreadPoolExecutor(9) as threads:
        list(threads.map(agent.remember, PAIRS.values()))
        for tool, given in (
            ("recall", {"query": "x", "limit": -1}),
            ("recall", {"querry": "x"}),
            ("remember", {"text": ""}),
        ):
            assert agent.attempt(tool, **given)[0]
        agent.remember("Deploy with the password: hunter2Secret99 <private>and my own key</private>.")
        asked = list(PAIRS) * 3
        for question, reply in zip(
            asked, threads.map(lambda q: agent("recall", query=q), asked), strict=True
        ):
            assert PAIRS[question] in reply.splitlines()[0]
    assert not (box.home / "logs" / "faults.log").exists()


def test_of_two_like_memories_that_are_stored_at_once_one_names_the_other(box):
    things = ("apples", "pallets", "invoices", "tickets", "servers", "pencils", "coupons", "drivers")
    with box.serving() as agent, ThreadPoolExecutor(2) as threads:
        for thing in things:
            texts = [f"An order holds {count} {thing}." for count in (3, 6)]
            one, other = threads.map(lambda text: agent("remember", text=text, kind="decision"), texts)
            assert texts[1] in one or texts[0] in other


def test_a_locked_store_holds_up_neither_later_calls_nor_the_end(box):
    keys = [box.add(fact) for fact in PAIRS.values()]
    with closing(connect(box.home / "memory.db")) as other:
        with box.serving() as agent:
            other.execute("BEGIN IMMEDIATE")
            for key in keys:
                agent("recall", ids=[key])
            other.rollback()
            agent("recall", ids=keys[:1])
            # Had the third call waited for the second's write, that would have given up by now.
            wait_for(box, f"SELECT id FROM memories WHERE id = '{keys[1]}' AND last_used_at IS NOT NULL")
            other.execute("BEGIN IMMEDIATE")
            agent("recall", ids=keys)
        assert not list(box.home.glob("run/*@*"))
