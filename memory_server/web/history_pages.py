"""Runs and changes, and undoing them."""

from starlette.responses import Response

from memory_server.operations.admin import maintenance
from memory_server.operations.memories import history
from memory_server.web.page_request import PageRequest

_ITEMS, _RUNS, _CHANGES_OF_A_RUN = 20, 30, 200


def runs(request: PageRequest) -> Response:
    """The latest runs and changes, or the changes of one run."""
    caller, run, offset = request.caller, request["id"], request.number("offset")
    changes = history.changes(caller, run or None, _CHANGES_OF_A_RUN if run else 40)
    listed = history.one_run(caller, run) if run else history.runs(caller, _RUNS + 1, offset)
    return request.render(
        "runs",
        runs=listed[:_RUNS],
        offset=offset,
        page=_RUNS,
        more=len(listed) > _RUNS,
        changes=changes,
        is_cut=len(changes) == _CHANGES_OF_A_RUN,
        why_no_undo=history.why_no_undo(caller, run) if run else None,
    )


def run_upkeep(request: PageRequest) -> Response:
    """Run upkeep now."""
    report = maintenance.upkeep(request.caller)
    counts = ", ".join(f"{count:,} {name}" for name, count in report.counts.items())
    return request.go("/runs", report.skipped or " ".join([f"Upkeep: {counts}.", *report.problems[:2]]))


def undo_run(request: PageRequest) -> Response:
    """Revert a run, and name what was kept."""
    done = history.undo(request.caller, request["id"])
    kept = [f"Kept [{key}], because of a later change." for key in done.kept[:_ITEMS]]
    if len(done.kept) > _ITEMS:
        kept.append(f"Kept {len(done.kept) - _ITEMS:,} more.")
    if not done.has_changed:
        return request.go("/runs", notice=[history.NOTHING_UNDONE, *kept])
    return request.go("/runs", f"Undone: {history.outcome(done)}.", notice=kept)


ROUTES = {
    "GET /runs": runs,
    "POST /runs": run_upkeep,
    "GET /runs/{id}": runs,
    "POST /runs/{id}/undo": undo_run,
}
