"""Random sequences of operations against a simple model."""

import random
from collections import defaultdict

import pytest

WORDINGS = {
    wording.format(thing): thing
    for thing in ("cache", "queue", "proxy")
    for wording in ("Use the {}.", "use {}", "Use a {}", "Use  the {}")
}


@pytest.mark.parametrize("seed", range(4))
def test_the_store_follows_the_model(store, memories, seed):
    chance = random.Random(seed)
    texts, status, runs, unmerged = {}, {}, [], set()
    for _ in range(70):
        active = [key for key in texts if status[key] == "active"]
        step, text = (
            chance.choice(["remember"] * 3 + ["replace", "forget", "upkeep", "undo"]),
            chance.choice(list(WORDINGS)),
        )
        if step == "remember" or (step == "replace" and active):
            old = [chance.choice(active)] if step == "replace" else []
            done = memories.remember(text, replaces=old)
            if not old:
                assert done.reinforced == (text in (texts[key] for key in active))
            status |= dict.fromkeys(old, "superseded") | {done.memory.id: "active"}
            texts.setdefault(done.memory.id, text)
        elif step == "forget" and active:
            status[memories.forget(chance.choice(active)).id] = "archived"
        elif step == "upkeep":
            survivors, merged = defaultdict(list), []
            for key in active:
                rivals = survivors[WORDINGS[texts[key]]]
                if into := next((other for other in rivals if not {key, other} <= unmerged), None):
                    merged.append((key, into))
                    status[key] = "superseded"
                else:
                    rivals.append(key)
            assert bool(memories.upkeep().run) == bool(merged)
            runs += [merged] if merged else []
        elif step == "undo" and runs:
            memories.undo()
            for key, into in runs.pop():
                status[key] = "active"
                unmerged |= {key, into}
        assert {m.id: (m.text, m.status) for m in memories.list(all=True)} == {
            k: (texts[k], status[k]) for k in texts
        }
    assert store.json("doctor")["ok"]
