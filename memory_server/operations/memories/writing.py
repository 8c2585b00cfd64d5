"""Storing and changing one memory."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from memory_server.episode import linked
from memory_server.errors import Declined, EditConflict, InvalidInput
from memory_server.guard import examples
from memory_server.inputs import Draft, Fields, Forgetting, Handoff
from memory_server.memories import browse, lifecycle
from memory_server.memories import remember as storing
from memory_server.memories.accepting import accept, unaccepted
from memory_server.memories.handoff import handoff_text, latest_handoff
from memory_server.memories.lifecycle import Changed
from memory_server.memories.notices import not_in_force
from memory_server.memories.remember import Remembered
from memory_server.memories.replacements import supersede
from memory_server.memory import GUARD_FIELDS, Memory
from memory_server.operations.caller import Caller
from memory_server.operations.past import episodes
from memory_server.operations.past.pausing import agents_pause
from memory_server.search.similar import similar_to
from memory_server.system import environment
from memory_server.system.git import git
from memory_server.system.given_paths import from_root
from memory_server.system.reach import on_branch
from memory_server.text.escape import one_line
from memory_server.text.globs import inclusions, is_glob
from memory_server.text.sameness import fingerprint
from memory_server.text.secrets.private import without_private

_PATH_FIELDS = ("paths", "forbid_paths", "only_in")
Dictated = TypeVar("Dictated", Draft, Forgetting, Handoff)


def _decline_if_paused(caller: Caller) -> None:
    """Refuse an agent's write during a pause. The user may still store by hand."""
    if pause := agents_pause(caller):
        raise Declined(f"Not stored. {pause}")


def _private_parts_removed(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the fields that hold something marked as private, without it. A guard's patterns stay whole."""

    def cleaned(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(cleaned, value))
        return without_private(value) if isinstance(value, str) else value

    return {name: cleaned(v) for name, v in fields.items() if name not in GUARD_FIELDS and cleaned(v) != v}


def _without_private(given: Dictated) -> tuple[Dictated, bool]:
    """The arguments without what is marked as private, and whether anything was."""
    cleaned = given.model_copy(update=_private_parts_removed(dict(given)))
    return cleaned, cleaned != given


def _placed(caller: Caller, given: Mapping[str, Any], before: Sequence[Memory]) -> dict[str, list[str]]:
    """The paths and folders among the fields, counted from the root. `before` is what is edited or replaced."""
    everywhere = (given.get("scope") or (before[0].scope if before else None)) == "global"
    return {
        name: from_root(
            caller.allowed(given[name]),
            caller.checkout,
            caller.folder,
            stored=[item for memory in before for item in getattr(memory, name)],
            are_folders=name == "only_in",
            everywhere=everywhere,
        )
        for name in _PATH_FIELDS
        if given.get(name)
    }


def _missing_folders(caller: Caller, memory: Memory) -> list[str]:
    """A notice if `only_in` names a folder that does not exist, since the memory would then never apply."""
    root = caller.checkout.root if caller.checkout and memory.scope == "project" else None
    named = (environment.expand_user(folder) for folder in inclusions(memory.only_in) if not is_glob(folder))
    return [
        f"There is no folder {one_line(folder, 120)} here. Check `only_in`."
        for folder in named
        if (root or os.path.isabs(folder)) and not os.path.exists(os.path.join(root or "", folder))
    ][:1]


def _missing_branches(caller: Caller, memory: Memory) -> list[str]:
    """A notice if `only_on` names a branch that this repository does not have, here or on a remote."""
    if not (memory.only_on and caller.checkout and memory.scope == "project"):
        return []
    refs = git(caller.checkout.root, "for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes")
    branches = [caller.checkout.branch, *re.findall(r"(?m)^refs/(?:heads|remotes/[^/]+)/(.+)", refs)]
    return [
        f"No branch here is {one_line(name, 120)}, so the memory holds there only once one is. Check `only_on`."
        for name in inclusions(memory.only_on)
        if not any(on_branch([name], branch) for branch in branches)
    ][:1]


def _refuse_unmatchable(given: Mapping[str, Any], kept: Memory | None = None) -> None:
    if fault := next(examples.unmatchable(given, kept), None):
        raise InvalidInput(f"Not stored. {fault}")


def remember(caller: Caller, given: Mapping[str, Any]) -> Remembered:
    """Store a memory, or reinforce the one that it repeats, and name those that are similar."""
    draft, was_private = _without_private(Draft.read(given))
    _decline_if_paused(caller)
    _refuse_unmatchable(dict(draft))
    source = linked(caller.source, draft.episode and episodes.find(caller, draft.episode).id)
    replaced = [browse.show(caller.core, key).memory for key in draft.replaces]
    core = caller.core
    replaced_elsewhere = [memory for memory in replaced if core.holding(memory.id) is not core]
    here = [memory.id for memory in replaced if memory not in replaced_elsewhere]
    draft = draft.model_copy(update={**_placed(caller, dict(draft), replaced), "replaces": here})
    done = storing.store(core, draft, source=source)
    # A memory that is stored on purpose replaces a learned one with the same words.
    same = fingerprint(done.memory.text)
    replaced_elsewhere += [
        m for m in unaccepted(core) if fingerprint(m.text) == same and m not in replaced_elsewhere
    ]
    for memory in replaced_elsewhere:
        with core.holding(memory.id).write() as tx:
            done.replaced.append(supersede(tx, memory, done.memory, core.cause()))
    done, vector = storing.embed(core, done)
    return replace(
        done,
        similar=[] if done.reinforced else similar_to(core, done.memory, vector),
        redacted=done.redacted or was_private,
        notices=done.notices + _missing_folders(caller, done.memory) + _missing_branches(caller, done.memory),
        example=examples.example(done.memory),
    )


def hand_off(caller: Caller, given: Mapping[str, Any]) -> Remembered:
    """Record the state of the work. It replaces this author's last handoff on this branch."""
    state, _ = _without_private(Handoff.read(given))
    _decline_if_paused(caller)
    previous = latest_handoff(caller.core)
    fields = {"text": handoff_text(state), "kind": "handoff", "replaces": [previous.id] if previous else []}
    return storing.remember(caller.core, Draft.read(fields), source=caller.source, handoff=state.model_dump())


def edit(caller: Caller, key: str, changes: Mapping[str, Any], seen: Memory | None = None) -> Changed:
    """Change fields. If they or the status differ by now from those of `seen`, raise EditConflict."""
    if patterns := {name: changes[name] for name in (*GUARD_FIELDS, "commands") if changes.get(name)}:
        _refuse_unmatchable(
            dict(Fields.read({"text": "-", **patterns})), browse.show(caller.core, key).memory
        )
    if about_paths := {name: changes[name] for name in _PATH_FIELDS if changes.get(name)}:
        read = Fields.read({"text": ".", "scope": changes.get("scope"), **about_paths})
        changes = {**changes, **_placed(caller, dict(read), [browse.show(caller.core, key).memory])}
    changes = {**changes, **_private_parts_removed(changes)}
    with caller.core.one_run():
        accepted = _accept_if_it_binds(caller, key, changes, seen)
        done = lifecycle.edit(caller.core.holding(key), key, changes, None if accepted else seen)
    notices = _missing_folders(caller, done.memory) if "only_in" in changes else []
    notices += _missing_branches(caller, done.memory) if "only_on" in changes else []
    return replace(done, notices=done.notices + accepted + notices)


def _accept_if_it_binds(
    caller: Caller, key: str, changes: Mapping[str, Any], seen: Memory | None
) -> list[str]:
    """Accept a learned memory if the edit pins it, gives it a guard or makes it global. Returns a notice if so."""
    binds = changes.get("scope") == "global" or any(map(changes.get, ("pinned", *GUARD_FIELDS)))
    if not (binds and (memory := browse.show(caller.core, key).memory).is_learned):
        return []
    lifecycle.check_edit(caller.core, memory, changes, seen)
    accept(caller.core, key)
    return ["It was learned from the past, and now counts as accepted."]


def set_pinned(caller: Caller, key: str, pinned: bool) -> Changed:
    """Pin or unpin. A memory that was meanwhile replaced or forgotten is not pinned."""
    memory = browse.show(caller.core, key).memory
    if pinned and (causes := not_in_force(memory, caller.now())):
        raise EditConflict(f"[{memory.id}] was not pinned. {causes[0]}")
    return edit(caller, key, {"pinned": pinned}, seen=memory)


def forget(caller: Caller, given: Mapping[str, Any]) -> Memory:
    """Archive the memory that has the given `id`."""
    asked, _ = _without_private(Forgetting.read(given))
    return lifecycle.forget(caller.core.holding(asked.id), asked.id, asked.reason)


def restore(caller: Caller, key: str) -> Changed:
    """Make an archived or superseded memory active again."""
    return lifecycle.restore(caller.core.holding(key), key)
