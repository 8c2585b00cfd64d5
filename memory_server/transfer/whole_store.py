"""Exporting, and taking back what a whole-store export holds besides memories."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from typing import Any

from memory_server.core import Core
from memory_server.memories.fading import fading_in
from memory_server.memory import Memory
from memory_server.past import carrying
from memory_server.store import Transaction
from memory_server.store.database import GLOBAL
from memory_server.store.queries.history import Change, Run
from memory_server.store.queries.projects import Member
from memory_server.store.queries.reviews import Question
from memory_server.transfer.formats import past_lines
from memory_server.transfer.formats.former_marks import members_from_marks
from memory_server.transfer.records import Extra


def export(
    core: Core, *, everything: bool = False, everyone: bool = False, past: bool = False
) -> Iterator[Memory | Extra]:
    """This project's memories; or the whole store, where only `everyone` adds others' global memories.

    With the `past` come the history and the purges, also for one project.
    """
    is_whole = everything or everyone
    with core.store.read() as tx:
        if not (is_whole or past):
            yield from _memories(core, tx.seen_through(core.shared), [core.require_project()[0]])
            yield from _learned_here(core, [core.require_project()[0]], with_history=False)
            return
        spaces = core.all_spaces(tx) if is_whole else [core.require_project()[0]]
        if past:
            yield past_lines.header(everything=is_whole)
        if everyone:
            spaces = list({*spaces, *(partition.space for partition in tx.search.partitions())})
        names, marks = tx.projects.names(), tx.projects.marks()
        learned = list(_learned_here(core, spaces, with_history=True))
        used = {partition.space for partition in tx.search.partitions(spaces)}
        used |= {each.project for each in learned if isinstance(each, Memory) and each.project}
        for key in sorted(names.keys() & (spaces if past else used)):
            own = sorted(mark for mark, owner in marks.items() if owner == key)
            values = {"key": key, "name": names[key], "marks": own, "days": tx.days.of(key)}
            yield Extra("project", values | {"checkouts": list(_checkouts(tx, key))})
        yield from _memories(core, tx, spaces)
        yield from learned
        for change in tx.history.everything(spaces):
            yield Extra("change", asdict(change))
        for run in reversed(tx.history.runs(spaces)):
            yield Extra("run", asdict(run))
        for question in tx.reviews.in_spaces(spaces, answered=None):
            yield Extra(
                "review", asdict(question if question.space in names else replace(question, space=GLOBAL))
            )
        for digest in sorted(tx.tombstones.digests()):
            yield Extra("purged", {"digest": digest})
        writers = [member.writer for member in tx.projects.members() if member.project in spaces]
    if past:
        yield from past_lines.written(carrying.records(core.past, writers))


def _learned_here(core: Core, spaces: list[str], *, with_history: bool) -> Iterator[Memory | Extra]:
    """Beside a shared database, the learned memories that are kept on this machine."""
    for local in core.stores[1:]:
        with local.store.read() as tx:
            yield from (learned := list(_memories(local, tx, spaces)))
            if with_history:
                # What an accepted memory said before is left out, or an import would bring it to the team.
                changes = tx.history.of_memories(memory.id for memory in learned)
                yield from (Extra("change", asdict(change)) for change in changes)
                yield from (Extra("purged", {"digest": digest}) for digest in sorted(tx.tombstones.digests()))


def _checkouts(tx: Transaction, key: str) -> Iterator[dict[str, Any]]:
    """The project's checkouts without their folders, which mean nothing on another machine."""
    for member in tx.projects.members(key):
        values = {name: value for name, value in asdict(member).items() if name not in ("project", "places")}
        yield values | {"wrote": tx.projects.written_in(member.writer)}


def _restore_checkouts(tx: Transaction, projects: list[dict[str, Any]]) -> None:
    """Add the checkouts that the store does not know. An export of an earlier release has only marks."""
    marks = {
        mark: each["key"] for each in projects if each.get("checkouts") is None for mark in each["marks"]
    }
    clones = {member.clone_id for member in tx.projects.members()}
    members = [member for member in members_from_marks(marks) if member.clone_id not in clones]
    for project in projects:
        for values in map(dict, project.get("checkouts") or ()):
            tx.projects.set_writer(values.pop("wrote"), values["writer"])
            members.append(Member(project=project["key"], **values))
    for member in members:
        if tx.projects.member(member.writer) is None:
            tx.projects.save(member)


def has_memories(core: Core, *, everything: bool) -> bool:
    """Whether this project, or with `everything` the whole store, holds any memory."""
    for each in core.stores:
        with each.store.read() as tx:
            if tx.search.partitions(None if everything else [core.require_project()[0]]):
                return True
    return False


def _memories(core: Core, tx: Transaction, spaces: list[str]) -> Iterator[Memory]:
    fading = {space: fading_in(core, tx, space) for space in spaces}
    for memory in tx.memories.each(spaces):
        memory.effective_salience = round(fading[core.space_of(memory)].salience(memory), 4)
        yield memory


def restore(core: Core, tx: Transaction, extras: Sequence[Extra]) -> None:
    """Store the projects, history, review answers and purges of a whole-store export.

    Safe to repeat. A change or an answer is kept only if its memory is already stored.
    """

    def of(kind: str) -> list[dict[str, Any]]:
        return [extra.values for extra in extras if extra.kind == kind]

    for project in of("project"):
        tx.projects.register(project["key"], project["name"], project["marks"])
        tx.projects.rename(project["key"], project["name"])
        tx.days.add((project["key"], day) for day in project["days"])
    _restore_checkouts(tx, of("project"))
    tx.tombstones.add_digests(values["digest"] for values in of("purged"))
    for values in of("run"):
        tx.history.add_run(Run(**values))
    changes = [Change(**values) for values in of("change")]
    questions = [Question(**values) for values in of("review")]
    owners = tx.memories.get([change.memory for change in changes] + [q.first for q in questions])
    spaces = {key: core.space_of(memory) for key, memory in owners.items()}
    known = {(c.run, c.memory, c.at, c.action) for c in tx.history.of_memories(owners)}
    tx.history.add(
        (spaces[c.memory], c)
        for c in changes
        if c.memory in spaces and (c.run, c.memory, c.at, c.action) not in known
    )
    tx.reviews.ask(replace(q, space=spaces[q.first]) for q in questions if q.first in spaces)
