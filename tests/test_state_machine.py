"""Random sequences of operations against a simple model. STATE_MACHINE_SEEDS=50 runs more of them."""

import os
import random
from collections import defaultdict
from datetime import date, timedelta
from itertools import count

import pytest
from support.harness import write_lines

WORDINGS = {
    wording.format(thing): thing
    for thing in ("cache", "queue", "proxy")
    for wording in ("Use the {}.", "use {}", "Use a {}", "Use  the {}")
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.full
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


class Machine:
    """A user who does everything, in any order. Each method whose name is in STEPS is one step.

    Every text holds a code word, by which it can be looked for in the bytes of the home folder.
    """

    RUNS = ("import_lines", "import_rules", "upkeep", "edit", "replace", "forget", "restore")
    STEPS = (*RUNS, *["remember", "run_and_undo"] * 3, "share", "switch_branch", "purge", "undo")

    def __init__(self, box, memories, chance):
        self.box, self.memories, self.chance = box, memories, chance
        #: By id, the texts that the memory may have. Only a shared one, or an edited one, has several.
        self.wordings = defaultdict(set)
        self.said, self.rules, self.codes = [], [], count(1000)
        box.git("branch", "other")
        memories.remember("Today is a working day.", kind="constraint")
        self.learn()

    def stored(self):
        return {line["id"]: line for line in self.box.exported("--all") if "record" not in line}

    def learn(self):
        """Nothing has vanished, and no text is other than what was written. New memories are noted."""
        stored = self.stored()
        assert self.wordings.keys() <= stored.keys()
        for key, memory in stored.items():
            assert memory["text"] in (self.wordings[key] or {memory["text"]})
            self.wordings[key].add(memory["text"])

    def text(self):
        """A new statement, or an earlier one that upkeep would merge or queue."""
        if self.said and self.chance.random() < 0.4:
            earlier = self.chance.choice(self.said)
            return self.chance.choice([earlier.lower(), earlier.replace("Always", "Never")])
        self.said.append(f"Always drain the queue zq{next(self.codes)}x first.")
        return self.said[-1]

    def pick(self, active=True):
        listed = self.memories.list(all=True)
        found = [m for m in listed if "zq" in m.text and (m.status == "active") == active]
        return self.chance.choice(found) if found else None

    def latest_run(self):
        return self.box.json("history")["changes"][0]["run"]

    def remember(self):
        self.memories.remember(text := self.text(), pinned=self.chance.random() < 0.3)
        self.box.hook("UserPromptSubmit", prompt=f"Mind this. {text} Thanks.")
        self.box.hook("SessionStart", source="compact")

    def replace(self):
        if old := self.pick():
            self.memories.remember(self.text(), replaces=[old.id])

    def edit(self):
        if old := self.pick():
            self.wordings[old.id].add(text := self.text())
            self.memories.edit(old.id, text=text, tags=[f"t{self.chance.randrange(3)}"])

    def forget(self):
        if old := self.pick():
            self.memories.forget(old.id, self.chance.choice([None, "removed from its file"]))

    def restore(self):
        if (old := self.pick(active=False)) and not old.shared:
            self.memories.restore(old.id)

    def import_lines(self):
        days = (date(2024, 1, 1) + timedelta(self.chance.randrange(300)) for _ in range(4))
        lines = ({"text": self.text(), "created_at": str(day)} for day in days)
        self.memories.import_paths(write_lines(self.box.folder / "some.jsonl", lines))

    def import_rules(self):
        self.rules = [*self.chance.sample(self.rules, max(len(self.rules) - 1, 0)), self.text(), self.text()]
        self.box.write("CLAUDE.md", "".join(f"- {rule}\n" for rule in self.rules))
        self.box.commit()
        self.memories.import_paths(self.box.project)

    def upkeep(self):
        self.memories.upkeep()

    def share(self):
        if (memory := self.pick()) and not memory.origin:
            self.box.cli("share", memory.id)
            if self.box.git("status", "--porcelain"):
                self.box.commit()

    def switch_branch(self):
        self.box.git(
            "checkout", "-q", "other" if "main" in self.box.git("branch", "--show-current") else "main"
        )

    def undo(self):
        if any(not run["undone_at"] for run in self.box.json("history")["runs"]):
            self.memories.undo()

    def state(self):
        lines = self.box.exported("--all")
        return {
            "memories": {m["id"]: m for m in lines if "record" not in m and m["status_code"] != "undone"},
            "days": [line["days"] for line in lines if line.get("record") == "project"],
            "queue": sorted(item["id"] for item in self.box.json("review")["items"] if item["memories"]),
        }

    def run_and_undo(self):
        before, last = self.state(), self.latest_run()
        getattr(self, self.chance.choice(self.RUNS))()
        if (run := self.latest_run()) != last:
            assert self.memories.undo(run).kept == []
            assert self.state() == before

    def records(self):
        conversations = self.box.json("conversations")["conversations"]
        return self.box.json("conversations", "latest")["records"] if conversations else []

    def purge(self):
        if not (memory := self.pick(active=self.chance.random() < 0.7)):
            return
        before = self.records()
        purged = self.box.json("purge", memory.id, "--related", "--yes", "--delete-backups")["purged"]
        gone = {text.lower().rstrip(".") for key in purged for text in self.wordings.pop(key)}
        staying = {text.lower().rstrip(".") for texts in self.wordings.values() for text in texts}
        assert memory.text.lower().rstrip(".") not in staying
        on_disk = self.box.stored_bytes().lower()
        assert [text for text in gone - staying if text.encode() in on_disk] == []
        for old, new in zip(before, self.records(), strict=True):
            untouched = (line for line in old["text"].split("\n") if not any(t in line.lower() for t in gone))
            assert all(line in new["text"] for line in untouched if not any(key in line for key in purged))
        self.said = [text for text in self.said if text.lower().rstrip(".") not in gone]


@pytest.mark.parametrize("seed", range(int(os.environ.get("STATE_MACHINE_SEEDS", "2"))))
@pytest.mark.full
def test_no_order_of_steps_loses_changes_or_leaks_a_text(store, memories, seed):
    machine = Machine(store, memories, chance := random.Random(seed))
    steps = chance.sample(Machine.STEPS * 3, 3 * len(Machine.STEPS))
    for step in ["remember"] * 3 + steps:
        getattr(machine, step)()
        machine.learn()
    assert store.json("doctor")["ok"]
