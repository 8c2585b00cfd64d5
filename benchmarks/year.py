"""A simulated year of use, with and without upkeep.

Each working day brings passing notes. Some days bring a lasting fact, a restatement, a correction, a
temporary fact, or the removal of a file. Lasting facts are asked about now and then, some far more than others.
"""

import random
from datetime import UTC, datetime, timedelta

from corpus import sentences
from support.harness import machine, print_table, sandbox

from memory_server import open_memories

DAYS = 250


def simulate(with_upkeep):
    chance, pool = random.Random(7), list(sentences())
    chance.shuffle(pool)
    now = datetime(2025, 1, 1, tzinfo=UTC)
    true, outdated = {}, set()
    with (
        sandbox() as box,
        open_memories(
            box.project, home=box.home, clock=lambda: now, upkeep=with_upkeep, backups=0
        ) as memories,
    ):

        def ask(text):
            words = text.rstrip(".").lower().split()
            return [
                hit.memory for hit in memories.recall(" ".join(words[: max(6, len(words) * 2 // 3)]), limit=5)
            ]

        for day in range(DAYS):
            now += timedelta(days=3 if day % 5 == 0 else 1)
            for _ in range(6):
                memories.remember(pool.pop())
            if day % 2 == 0:
                path = box.write(f"src/m{day}.py", "pass\n")
                kind = chance.choice(["decision", "decision", "failure", "constraint"])
                fact = memories.remember(pool.pop(), kind=kind, paths=[str(path)]).memory
                true[fact.id] = fact
            old = chance.choice(list(true.values()))
            if day % 3 == 0:
                memories.remember(old.text.rstrip("."), kind=old.kind, paths=old.paths)
            elif day % 10 == 1:
                new = memories.remember(f"{old.text} {pool.pop()}", replaces=[old.id]).memory
                true[new.id] = new
                del true[old.id]
            elif day % 10 == 7:
                (box.project / old.paths[0]).unlink()
                outdated.add(true.pop(old.id).text)
            if day % 10 == 5:
                outdated.add(
                    memories.remember(
                        pool.pop(), kind="decision", expires_at=now + timedelta(days=14)
                    ).memory.text
                )
            facts = list(true.values())
            for fact in chance.choices(facts, [1 / (n + 1) ** 0.5 for n in range(len(facts))], k=3):
                ask(fact.text)
            memories.upkeep()

        active = len(memories.list())
        found = sum(
            any(m.text.rstrip(".") == fact.text.rstrip(".") for m in ask(fact.text)) for fact in true.values()
        )
        ghosts = [m for text in sorted(outdated) for m in ask(text) if m.text.rstrip(".") == text.rstrip(".")]
        memories.close()
        size = (box.home / "memory.db").stat().st_size
    return [
        active,
        f"{size / 1e6:.1f}",
        f"{found} of {len(true)}",
        sum(bool(m.stale) for m in ghosts),
        sum(not m.stale for m in ghosts),
    ]


if __name__ == "__main__":
    print(machine())
    headers = [
        "Upkeep",
        "Active memories",
        "File, MB",
        "True facts in the top 5",
        "Outdated hits, marked stale",
        "Unmarked",
    ]
    print_table(headers, [["on" if on else "off", *simulate(on)] for on in (False, True)])
