"""The audit of a transcript."""

from datetime import datetime

from starlette.responses import Response

from memory_server.errors import BadFile
from memory_server.memory import stamp
from memory_server.operations.past import conversations as looking_back
from memory_server.web.chart import chart
from memory_server.web.page_request import PageRequest

#: How many transcripts the audit offers, and how many it tries for one that can be read.
_TRANSCRIPTS, _TRIES = 50, 10


def _first_readable(
    transcripts: list[looking_back.Transcript], problems: list[str]
) -> tuple[looking_back.Transcript | None, looking_back.Audit | None]:
    """The first that holds a conversation, with its audit. Those before it are named in `problems`."""
    for transcript in transcripts:
        try:
            report = looking_back.audit(transcript)
        except BadFile as error:
            problems.append(str(error))
            continue
        if report.turns or report.prompts or report.tool_calls:
            return transcript, report
        cause = "is cut off or damaged" if report.skipped_rows else "holds no conversation yet"
        problems.append(f"{transcript.name}: {cause}, so there is nothing to audit.")
    return None, None


def audit(request: PageRequest) -> Response:
    """The audit of one of the project's transcripts, by default the latest that can be read."""
    problems, checkout = list[str](), request.caller.checkout
    found = looking_back.find_transcripts(checkout.root, problems.append) if checkout else []
    wanted = [each for each in found if request["id"] in ("", each.conversation)][:_TRIES]
    if request["id"] and not wanted:
        problems.append("This project has no such transcript. Its client may have deleted it.")
    chosen, report = _first_readable(wanted, problems)
    plot = None
    if report and report.context:
        plot = chart(report.context, [each.turn for each in report.summaries])
    short = looking_back.short_ids(each.conversation for each in found)
    listed = {
        each.conversation: (
            f"{each.reader.client.title} {short[each.conversation]}",
            stamp(datetime.fromtimestamp(each.changed_at).astimezone()),
        )
        for each in [*found[:_TRANSCRIPTS], *wanted]
    }
    return request.render(
        "audit",
        report=report,
        plot=plot,
        transcripts=listed,
        chosen=chosen and chosen.conversation,
        problems=problems,
    )


ROUTES = {
    "GET /audit": audit,
}
