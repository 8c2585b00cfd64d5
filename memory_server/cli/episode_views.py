"""How episodes are printed: many in a table, or one whole."""

from collections.abc import Collection
from datetime import datetime

from memory_server.cli import output, terminal
from memory_server.episode import Episode, Excerpt, iso_time
from memory_server.render.compact import title_apart
from memory_server.render.past import files_line, heading, speaker
from memory_server.text.times import day

_TURN_INDENT = 4


def print_episode(excerpt: Excerpt) -> None:
    """Print an episode on a terminal. Each turn is indented, so that no text can pose as another turn."""
    output.prose(heading(excerpt.episode, excerpt.episode.started_at).removesuffix(":"), "bold")
    for turn in excerpt.turns:
        output.prose(f"\n{speaker(turn)}, {day(turn.at)}", "bold")
        is_prose = turn.kind in ("prompt", "reply", "plan", "asked", "answer", "rejection")
        body = terminal.UserMarkdown(turn.text) if is_prose else terminal.Prose(turn.text)
        terminal.show(body, indent=_TURN_INDENT)
    if files := files_line(excerpt.files):
        output.prose(f"\n{files.strip()}")


def episode_table(listed: list[Excerpt], now: datetime) -> None:
    """Print one row for each episode, with its opening words."""
    rows = [
        [
            each.episode.id,
            _when(each.episode.ended_at, now),
            _kind(each.episode),
            title_apart(each.turns[0].text, titled=bool(each.episode.commit_hash)),
        ]
        for each in listed
    ]
    output.table(["ID", "AGE" if output.on_terminal() else "DATE", "KIND", "OPENING"], rows)


def _kind(episode: Episode) -> str:
    if episode.reverted_by:
        return "reverted"
    return "revert" if episode.failed_attempt else episode.kind


def print_matches(excerpts: list[Excerpt], now: datetime, wanted: Collection[str]) -> None:
    """Print one row for each turn that a search found, under the id of its episode."""
    has_projects, rows = any(each.episode.project_name for each in excerpts), []
    for each in excerpts:
        for n, turn in enumerate(each.turns):
            head = [each.episode.id, *[each.episode.project_name] * has_projects, _when(turn.at, now)]
            rows.append([*("" if n else cell for cell in head), f"{speaker(turn)}>", turn.text])
    output.table(["ID", *["PROJECT"] * has_projects, "AGE", "WHO", "TEXT"], rows, wanted=wanted)


def _when(moment: float, now: datetime) -> str:
    return output.ago(iso_time(moment), now) if output.on_terminal() else day(moment)
