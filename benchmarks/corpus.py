"""Varied text for benchmarks that need many memories, made from a seed.

The sentences are those of the docstrings in this Python's standard library: real technical prose with a
natural spread of words. Each memory joins two of them to a made-up component, so that no two are equal.
"""

import ast
import random
import re
import sysconfig
from functools import cache
from pathlib import Path

from support.harness import REPOSITORY

_AREAS = "billing search auth cart export mailer gateway ledger catalog reports sync media admin quota audit".split()  # noqa: SIM905
_PARTS = "worker client cache queue handler schema router job adapter store parser view".split()  # noqa: SIM905


@cache
def sentences():
    saved = REPOSITORY / ".cache" / f"sentences-{sysconfig.get_python_version()}.txt"
    if not saved.exists():
        found = set()
        for path in Path(sysconfig.get_path("stdlib")).rglob("*.py"):
            if not {"site-packages", "test", "tests", "encodings", "idle_test"} & set(path.parts):
                for node in ast.walk(ast.parse(path.read_bytes())):
                    if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                        found.update(re.split(r"(?<=\.) ", " ".join((ast.get_docstring(node) or "").split())))
        saved.parent.mkdir(exist_ok=True)
        saved.write_text(
            "\n".join(sorted(s for s in found if re.fullmatch(r"[A-Z][\w ,'()-]{30,130}\.", s))), "utf-8"
        )
    return saved.read_text("utf-8").splitlines()


def memories(count, seed=0):
    """Records in the import format."""
    chance, pool = random.Random(seed), sentences()
    for n in range(count):
        area, part = chance.choice(_AREAS), chance.choice(_PARTS)
        record = {
            "text": f"{chance.choice(pool)} In the {area} {part}: {chance.choice(pool)}",
            "source": f"{seed}/{n}",
        }
        if (roll := chance.random()) < 0.2:
            record |= {"kind": "decision", "tags": [area]}
        elif roll < 0.3:
            record |= {"kind": "failure", "paths": [f"src/{area}/{part}.py"]}
        yield record


def queries(count, seed=1):
    """Questions that share some of a sentence's words."""
    chance = random.Random(seed)
    for _ in range(count):
        words = chance.choice(sentences()).rstrip(".").lower().split()
        yield f"{chance.choice(('how do we', 'why does it', 'what about'))} {' '.join(words[: chance.randint(5, 9)])}?"
