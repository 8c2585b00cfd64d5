"""Checking the store and the model."""

from dataclasses import dataclass
from typing import Literal

from memory_server.core import vectors
from memory_server.core.context import Core
from memory_server.errors import ModelMismatch, ModelUnavailable
from memory_server.text.escape import plural


@dataclass(frozen=True)
class Finding:
    subject: str
    level: Literal["ok", "warning", "problem"]
    message: str


def check_store(core: Core, *, repair: bool = False) -> list[Finding]:
    with core.store.read() as tx:
        problems = tx.index.problems()
    findings = [
        Finding("store", "ok", f"{core.store.engine.location}, {core.store.engine.size() / 1e6:.1f} MB")
    ]
    if repair:
        with core.store.write() as tx:
            tx.index.rebuild()
            before, problems = problems, tx.index.problems()
        findings += [
            Finding("indexes", "ok", f"repaired: {fault}") for fault in before if fault not in problems
        ]
    step = (
        "Go back with `memserver backup --restore latest`." if repair else "Run `memserver doctor --repair`."
    )
    findings += [Finding("indexes", "problem", f"{fault}. {step}") for fault in problems]
    if not problems:
        findings.append(Finding("indexes", "ok", "keywords and vectors agree with the memories"))
    with core.store.read() as tx:
        for memory in tx.memories.each(core.all_spaces(tx)):
            if memory.damage:
                message = f"[{memory.id}] has a {memory.damage}. Correct it with `memserver edit`."
                findings.append(Finding("memories", "problem", message))
    return findings


def check_model(core: Core, *, repair: bool = False) -> list[Finding]:
    try:
        vectors.embedder(core)
        if repair:
            vectors.fill(core)
        if core.reranker:
            core.reranker.get(patient=True)
    except ModelUnavailable as error:
        step = "Until it loads, search is by keyword. Check the network, or MEMORY_SERVER_MODEL."
        level: Literal["warning", "problem"] = "problem" if isinstance(error, ModelMismatch) else "warning"
        return [Finding("model", level, str(error).replace("Run `memserver doctor`.", step))]
    with core.store.read() as tx:
        missing = tx.index.count_unembedded()
    if missing:
        return [
            Finding(
                "model", "warning", f"{plural(missing, 'memory')} without vectors. Run `memserver reindex`."
            )
        ]
    return [Finding("model", "ok", core.embedder.name)]
