"""Review, runs, trends, and what happened in conversations."""

from datetime import date, datetime
from pathlib import Path

from starlette.responses import Response

from memory_server.clients import transcript
from memory_server.errors import NotFound
from memory_server.memories import browse, trends, undo
from memory_server.memory import stamp
from memory_server.text.escape import plural
from memory_server.upkeep import review
from memory_server.upkeep.run import upkeep
from memory_server.web.figures import chart, marked
from memory_server.web.page_request import Visit

_ITEMS = 20


def queue(visit: Visit) -> Response:
    items, offset = review.queue(visit.core), visit.number("offset")
    shown = items[offset : offset + _ITEMS]
    return visit.render(
        "review",
        items=shown,
        total=len(items),
        offset=offset,
        page=_ITEMS,
        marked=marked,
        choices=review.CHOICES,
    )


def settle(visit: Visit) -> Response:
    item = review.find_item(visit.core, visit["id"])
    if visit.form.get("version", item.version) != item.version:
        return visit.go("/review", notice=["Not settled: it changed after you saw it. Look at it again."])
    return visit.go(
        "/review", "Settled.", notice=review.settle(visit.core, item, visit.form.get("choice", ""))
    )


def runs(visit: Visit) -> Response:
    listed = [] if visit["id"] else undo.runs(visit.core, 30)
    return visit.render(
        "runs", runs=listed, changes=undo.changes(visit.core, visit["id"] or None, 200 if visit["id"] else 40)
    )


def run_upkeep(visit: Visit) -> Response:
    report = upkeep(visit.core)
    counts = ", ".join(f"{count:,} {name}" for name, count in report.counts.items())
    return visit.go("/runs", report.skipped or " ".join([f"Upkeep: {counts}.", *report.problems[:2]]))


def undo_run(visit: Visit) -> Response:
    done = undo.undo(visit.core, visit["id"])
    kept = [f"Kept [{key}], because of a later change." for key in done.kept[:_ITEMS]]
    if len(done.kept) > _ITEMS:
        kept.append(f"Kept {len(done.kept) - _ITEMS:,} more.")
    return visit.go("/runs", f"Undone: {plural(len(done.reverted), 'memory')} reverted.", notice=kept)


def trends_page(visit: Visit) -> Response:
    days, plot = [], None
    for day, stored, active in trends.growth(visit.core):
        try:
            days.append((date.fromisoformat(day), stored, active))
        except ValueError:
            continue  # A malformed row, which `doctor` reports.
    if days:
        plot = chart([day[0].toordinal() for day in days], [day[1] for day in days], [day[2] for day in days])
    return visit.render(
        "trends",
        days=days,
        plot=plot,
        stats=browse.stats(visit.core),
        fading=trends.about_to_fade(visit.core),
    )


def conversations(visit: Visit) -> Response:
    with visit.core.conversations.open() as ledger:
        known = ledger.overviews(visit.core.project)
        if not visit["id"]:
            return visit.render("conversations", conversations=known)
        if not (chosen := next((each for each in known if each.id == visit["id"]), None)):
            raise NotFound("This conversation has expired, or belongs to another project.")
        records = ledger.records(chosen.id)
    return visit.render("conversation", conversation=chosen, records=records)


def audit(visit: Visit) -> Response:
    found = transcript.find_transcripts(visit.core.checkout.root) if visit.core.checkout else []
    chosen: Path | None = next((path for path in found if visit["id"] in ("", path.stem)), None)
    report, plot = transcript.audit(chosen) if chosen else None, None
    if report and report.context:
        plot = chart(
            range(1, report.turns + 1), report.context, marks=[each.turn + 1 for each in report.summaries]
        )
    listed = {
        path.stem: stamp(datetime.fromtimestamp(path.stat().st_mtime).astimezone()) for path in found[:50]
    }
    return visit.render("audit", report=report, plot=plot, transcripts=listed, chosen=chosen and chosen.stem)


ROUTES = {
    "GET /review": queue,
    "POST /review/{id}": settle,
    "GET /runs": runs,
    "POST /runs": run_upkeep,
    "GET /runs/{id}": runs,
    "POST /runs/{id}/undo": undo_run,
    "GET /trends": trends_page,
    "GET /conversations": conversations,
    "GET /conversations/{id:path}": conversations,
    "GET /audit": audit,
}
