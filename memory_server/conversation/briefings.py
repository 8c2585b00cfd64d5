"""Filling a context that is new, was compacted, or has grown long."""

from dataclasses import replace

from memory_server.conversation.events import Answer
from memory_server.conversation.hook_context import ROOM, Scene
from memory_server.conversation.state import View
from memory_server.conversation.user_words import accepted_plan, recollect, user_turns
from memory_server.memory import BYTES_PER_TOKEN, size
from memory_server.render.entries import rule
from memory_server.search.briefing import Briefing, Page, brief, warnings_for
from memory_server.store.conversations import Record
from memory_server.text.escape import clip, indented, one_line, visible
from memory_server.text.excerpt import redacted_start
from memory_server.text.prompts import BANNER

_START_ROOM = 1500 * BYTES_PER_TOKEN
_REMINDER_ROOM = 400 * BYTES_PER_TOKEN - len(BANNER) - 1
_MAX_SUMMARY = 200_000
_PLAN_TITLE = "The plan that the user accepted. The agent wrote it:"
_MIN_PLAN_ROOM, _MAX_PLAN_ROOM = 300, 4000
_FOR_THE_SUMMARISER = """\
In the summary, keep these word for word, because a paraphrase loses what they turn on:
- each rule or constraint from the user, with every exception and qualification, and any later change to it
- each decision, with its reason and the alternatives that were rejected
- each unresolved error, with its exact message and the command that gave it
- the signatures of functions and types that were added or changed
- the files that were touched
- each approach that failed, and why"""


def _briefing(scene: Scene) -> Briefing:
    if not scene.settings.briefing:
        return Briefing([])
    return scene.ask(lambda core: brief(core, skip=scene.loaded_by_client)) or Briefing(scene.pinned)


def _fresh(scene: Scene) -> Page:
    if scene.event.source != "resume":
        scene.conversation.views[scene.event.agent] = View()
    return Page(ROOM)


def at_start(scene: Scene) -> Answer:
    page, briefing = _fresh(scene), _briefing(scene)
    keep = 1200 if briefing.handoff else 250 * bool(briefing.notices)
    page.add_rules(briefing.rules, keep=keep + briefing.warning_room)
    # Rules may take all the room. The rest gets what the usual budget leaves.
    page.room = min(page.room, max(_START_ROOM - size(page.text), 1200))
    briefing.add_rest(page, scene.now)
    warnings = briefing.warnings if scene.settings.briefing else scene.ask(warnings_for) or []
    return Answer(scene.show(page), notice="\n".join(f"{BANNER} {warning}" for warning in warnings))


def for_subagent(scene: Scene) -> Answer:
    page = _fresh(scene)
    page.add_rules(scene.pinned if scene.settings.briefing else [])
    return Answer(scene.show(page))


def before_compaction(scene: Scene) -> Answer:
    if scene.event.client == "cursor":
        scene.conversation.owed = True
        return Answer()
    return Answer(_FOR_THE_SUMMARISER if scene.settings.compaction_notes else "")


def _records(scene: Scene) -> list[Record]:
    if not (scene.ledger and scene.settings.user_words):
        return []
    records = scene.ledger.records(scene.event.conversation)
    # A prompt that is being submitted reaches the agent by itself.
    while scene.event.moment == "prompt" and records and records[-1].occasion == "prompt":
        if records[-1].text not in scene.event.text:
            break
        records.pop()
    return records


def _add_plan(page: Page, plan: str, keep: int) -> None:
    """As much of the plan as the room allows, leaving `keep` bytes."""
    room = min(page.room - keep - size(_PLAN_TITLE) - 10, _MAX_PLAN_ROOM)
    if plan and room >= _MIN_PLAN_ROOM:
        text = "  " + indented(plan)
        page.add(_PLAN_TITLE, text if size(text) <= room else clip(text, room) + " …")


def after_compaction(scene: Scene) -> Answer:
    if scene.event.agent:
        return for_subagent(scene)
    page, briefing, state = _fresh(scene), _briefing(scene), scene.conversation
    state.owed = False
    records = _records(scene)
    prompts, leads = user_turns(records)
    plan = accepted_plan(records)
    errors = [f"- `{f.command}`: {f.headline}" for f in reversed(state.failures.values()) if f.open][:5]
    files = [
        f"- {one_line(path, 200)}" + (f": {', '.join(names)}" if names else "")
        for path, names in state.files.items()
    ]
    if not scene.settings.working_state:
        errors = files = []

    quoted = sum(size(text) + 2 * text.count("\n") + 3 for text in (*prompts, *leads.values()))
    third = min(quoted, ROOM // 3 + 200) + 120
    page.add_rules(briefing.rules, keep=third if prompts else 0)
    rest = min(sum(size(line) + 1 for line in errors + files) + 200, 2200) + 1000 * bool(briefing.handoff)
    if prompts:
        spare = page.room - rest - 2 * _MIN_PLAN_ROOM * bool(plan)
        lines, whole = recollect(prompts, max(spare, min(third, page.room)) - 120, leads)
        which = "What the user typed" if whole else "The opening request and the rules that the user typed"
        page.section(f"{which} in this conversation, verbatim, oldest first:", lines)
    _add_plan(page, plan, keep=rest)
    page.section("Errors still open:", map(visible, errors))
    added = page.section(
        "Files edited, with the definitions added:", reversed(files), 40 + 800 * bool(briefing.handoff)
    )
    if not all(added):
        page.add(f"- and {added.count(False)} more")
    replace(briefing, pointers=briefing.pointers[:5]).add_rest(page, scene.now)
    return Answer(scene.show(page))


def keep_summary(scene: Scene) -> Answer:
    if scene.settings.keep_summaries:
        scene.record("summary", redacted_start(scene.event.text, _MAX_SUMMARY))
    return Answer()


def note_loaded(scene: Scene) -> Answer:
    if (path := scene.relative(scene.event.read)) and path not in scene.conversation.loaded:
        scene.conversation.loaded.append(path)
    return Answer()


def reminder(scene: Scene) -> str:
    """The pinned rules again, when it is time. If they do not all fit, they take turns."""
    view, settings, rules = scene.view, scene.settings, scene.pinned
    due = 0 < settings.remind_prompts <= view.prompts or 0 < settings.remind_tool_calls <= view.calls
    if not (settings.reminders and due and rules):
        return ""
    view.prompts = view.calls = 0
    page = Page(_REMINDER_ROOM, ["Rules still in force:"])
    page.room -= len(page.text)
    for memory in rules[view.turn % len(rules) :] + rules[: view.turn % len(rules)]:
        if size(text := rule(memory)) > _REMINDER_ROOM - 40:
            text = f"[{memory.id}] (too long to repeat here; recall it by id)"
        if not page.add(text):
            break
        page.shown += [memory.id] if text == rule(memory) else []
        view.turn += 1
    return scene.show(page)
