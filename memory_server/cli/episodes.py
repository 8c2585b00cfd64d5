"""How `list` and `show` print episodes."""

from typing import TYPE_CHECKING

from memory_server.cli import output
from memory_server.text.escape import one_line

if TYPE_CHECKING:
    from memory_server.episode import Excerpt
    from memory_server.operations.caller import Caller


def list_past(caller: "Caller", paths: list[str], limit: int | None, offset: int, as_json: bool) -> None:
    """Print the latest episodes."""
    from memory_server.operations import episodes

    listed, total = episodes.list_episodes(caller, paths=paths, limit=limit, offset=offset)
    if as_json:
        output.show_json([each.to_json() for each in listed])
    elif listed:
        _table(listed)
    else:
        output.say(episodes.why_empty(caller) or "No episodes match.")
    if total > offset + len(listed):
        output.tell(f"{len(listed)} of {total:,} shown. Use --limit, --offset or --path.")


def show_episode(caller: "Caller", key: str, as_json: bool) -> bool:
    """Print the episode with this id. False if there is none."""
    from memory_server.operations import episodes
    from memory_server.render.past import excerpt_text

    if episode := episodes.episode_named(caller, key):
        shown = episodes.show(caller, episode.id)
        output.result(as_json, shown.to_json(), excerpt_text(shown))
    return episode is not None


def _table(listed: list["Excerpt"]) -> None:
    """Print one row for each episode, with its opening words."""
    from memory_server.render.past import day

    def row(each: "Excerpt") -> list[str]:
        kind = (
            "reverted"
            if each.episode.reverted_by
            else "revert"
            if each.episode.failed_attempt
            else each.episode.kind
        )
        opening = each.turns[0].text.partition("\n")[0] if each.episode.commit_hash else each.turns[0].text
        return [each.episode.id, day(each.episode.ended_at), kind, one_line(opening, 120)]

    output.table(["ID", "DATE", "KIND", "OPENING"], map(row, listed))
