"""The quick form of benchmarks/faults.py and benchmarks/fuzz.py."""

import json
import sys

import pytest
from fuzz import KEYS, PIECES, TARGETS, feed
from hypothesis import given, settings
from hypothesis import strategies as st

linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals, limits and capabilities")
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=30).map("".join)
OBJECTS = st.recursive(
    st.none() | st.integers() | st.sampled_from(["user", "assistant", "tool_use", "x"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=8,
)


@pytest.mark.parametrize("name", TARGETS)
@settings(max_examples=60)
@given(text=TEXTS | OBJECTS.map(json.dumps))
def test_parsers_give_a_result_or_a_clear_refusal(name, text):
    feed(name, text)


def test_any_query_is_text(memories):
    memories.remember("The `quokka_id` column is unique.")
    memories.remember("Deploys need the VPN.")

    @settings(max_examples=40)
    @given(TEXTS)
    def still_finds(noise):
        found = [hit.memory.text for hit in memories.recall(f"quokka_id {noise}")]
        assert "The `quokka_id` column is unique." in found

    still_finds()


@linux
@pytest.mark.full
def test_a_crowd_loses_nothing_and_sees_no_lock(store):
    from faults import crowd

    acknowledged, lost, errors, upkeeps = crowd(store, servers=4, writes=12)
    assert (acknowledged, lost, errors) == (96, 0, []) and upkeeps and store.json("doctor")["ok"]


@linux
@pytest.mark.full
def test_kill_9_loses_nothing(box):
    from faults import kills

    counts = kills(box, rounds=10)
    assert {column for (_, column), n in counts.items() if n} == {"rounds", "acknowledged"}
    assert list(box.home.glob("backups/*before-migration.db"))


@pytest.mark.full
@linux
def test_a_full_or_read_only_disk_is_named_and_costs_nothing(box):
    from support.disks import without_room, without_root_privilege

    box.add("Before.")
    assert "full" in box.run("remember", "long " * 6000, check=False, preexec_fn=without_room).stderr
    box.home.chmod(0o500)
    assert (
        "read-only" in box.run("remember", "During.", check=False, preexec_fn=without_root_privilege).stderr
    )
    box.home.chmod(0o700)
    assert box.texts() == ["Before."] and box.json("doctor")["ok"]


@linux
@pytest.mark.parametrize(("name", "size"), [("CLAUDE.md", 10**9), ("m.jsonl", 3 * 10**9), ("m.json", 10**9)])
@pytest.mark.full
def test_a_file_over_its_limit_is_refused_under_a_memory_cap(box, name, size):
    import resource

    with box.write(name, "").open("wb") as sparse:
        sparse.truncate(size)
    capped = box.run(
        "import",
        name,
        check=False,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (400 << 20,) * 2),
    )
    assert capped.returncode == 1 and "over the limit" in capped.stderr
