"""Searching the past as people type, at every door, and the times that they are shown."""

import os
import re
import time
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode, urlsplit
from urllib.request import urlopen

import pytest
from bs4 import BeautifulSoup
from support.harness import ids_in
from support.page import page_of
from support.past import add_commits, called, converse, replied, rows_of, said, save_transcript, transcript

from memory_server.memory import tokens
from memory_server.text.periods import searched_period
from memory_server.text.times import day, minute

pytestmark = pytest.mark.skipif(not hasattr(time, "tzset"), reason="The zone cannot be changed here.")

#: Thirteen hours ahead of UTC until 6 April 2025, and twelve from then on.
ZONE = "NZST-12NZDT,M9.5.0,M4.1.0/3"


@pytest.fixture(autouse=True)
def far_from_utc():
    with pytest.MonkeyPatch.context() as changes:
        changes.setenv("TZ", ZONE)
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def box(box):
    box.env["TZ"] = os.environ["TZ"]
    return box


def local(text):
    return datetime.fromisoformat(text).astimezone()


def talk(box, name, at, prompt, *files):
    edits = [row for path in files for row in called("Edit", file_path=str(box.project / path))]
    transcript(box, name, said(prompt), *edits, replied(f"Finished {name}."), start=local(at))


@pytest.fixture
def past(box):
    talk(box, "csv", "2024-12-21 23:30", "Export the orders as CSV.", "src/export/csv.py", "Makefile")
    talk(box, "pdf", "2024-12-22 00:30", "Export the invoices as PDF.", "app/[slug]/page.tsx", "bin/export")
    talk(
        box, "footer", "2024-12-22 15:00", "Paint the footer green.", "docs/2024-12-21-plan.md", "My Notes.md"
    )
    talk(
        box,
        "mcp",
        "2024-11-03 10:00",
        "Speak version 2024-06-18 of the protocol.",
        "src/export/csv.py",
        "deploy",
    )
    night = rows_of(box, "night", "Rename the queue.", "Renamed.", start=local("2024-12-09 23:50"))
    night += rows_of(box, "night", "Drain the outbox first.", "Drained.", start=local("2024-12-10 00:10"))
    save_transcript(box, "night", night)
    box.cli("learn")
    return box


def found(box, query, *options):
    return [each["conversation"] or each["commit"] for each in box.json("recall", "--past", query, *options)]


def view(address, path, **query):
    parts = urlsplit(address)
    with urlopen(f"http://{parts.netloc}{path}?{parts.query}&{urlencode(query)}") as response:
        return BeautifulSoup(response.read(), "html.parser")


def rows(page):
    return [urlsplit(row["href"]).path.rpartition("/")[2] for row in page.select("a.row")]


@pytest.mark.parametrize(
    ("typed", "period", "rest"),
    [
        ("export 2025-03-22", "from 2025-03-22", "export"),
        ("2024-12", "from 2024-12-01 to 2024-12-31", ""),
        ("December 22 export", "from 2024-12-22", "export"),
        ("tax 03.02.2025", "from 2025-02-03", "tax"),
        ("tax 2 weeks ago", "from 2025-03-24 to 2025-03-30", "tax"),
        ("2 months ago", "from 2025-02-01 to 2025-02-28", ""),
        ("22 Dec", "from 2024-12-22", ""),
        ("on the 2nd of April", "from 2025-04-02", "on the"),
        ("tax on Oct 13, 2023?", "from 2023-10-13", "tax ?"),
        ("29 Feb", "from 2024-02-29", ""),
        ("tax in March", "from 2025-03-01 to 2025-03-31", "tax"),
        ("May 2024", "from 2024-05-01 to 2024-05-31", ""),
        ("yesterday's fix", "from 2025-04-07", "fix"),
        ("last week", "from 2025-03-31 to 2025-04-06", ""),
        ("tax since Monday", "since 2025-04-07", "tax"),
        ("in the last 2 days", "since 2025-04-06 09:00", ""),
        ("before 2025-01-05", "before 2025-01-05", ""),
        ("2024-12-01..2024-12-10", "from 2024-12-01 to 2024-12-10", ""),
        ("2024-12-10..2024-12-01", "from 2024-12-01 to 2024-12-10", ""),
        ("2024-12-01..", "since 2024-12-01", ""),
        ("between 1 Dec and 10 Dec", "from 2024-12-01 to 2024-12-10", ""),
        ("Dec 20 to Jan 5 2023", "from 2022-12-20 to 2023-01-05", ""),
        ("monday to friday", "since 2025-04-07", ""),
    ],
)
def test_periods_as_people_type_them(typed, period, rest):
    read = searched_period(typed, local("2025-04-08 09:00"))  # A Tuesday.
    assert (read.description, read.rest) == (period, rest)


@pytest.mark.parametrize(
    "typed",
    [
        *(
            "2024-12-22-plan.md",
            "logs/2024-12-22",
            "v2024-12-22",
            "api@2024-12-22",
            'the "2024-12-22" version',
        ),
        *(
            "2024-12-22 10:15:00 ERROR refused",
            "2024-13-45",
            "31 Feb",
            "the Sunday before 5 March",
            "it may fail",
            "today.py",
            "ports 8000-80",
        ),
    ],
)
def test_what_only_looks_like_a_date_stays_text(typed):
    assert searched_period(typed, local("2025-04-08 09:00")) is None


def test_months_are_counted_back_on_the_calendar():
    assert (
        searched_period("1 month ago", local("2025-03-31 09:00")).description
        == "from 2025-02-01 to 2025-02-28"
    )


def test_the_day_on_which_the_clocks_go_back_has_25_hours():
    read = searched_period("2025-04-06", local("2025-04-08 09:00"))
    assert read.until - read.since == 25 * 3600


def test_a_file_or_a_period_may_be_the_subject(past):
    questions = {
        "shim": "Why must csv.py never import the lodash shim?",
        "report": "Why is the report for last month empty?",
    }
    for name, question in questions.items():
        talk(past, name, "2024-10-01 10:00", question)
    past.cli("learn")
    for name, question in questions.items():
        assert found(past, question) == [name]
    assert found(past, "lodash shim src/export/csv.py") == ["shim"]
    assert found(past, "invoices src/export/") == ["csv", "mcp"]


def test_a_date_narrows_to_the_users_day_and_says_so(past):
    assert found(past, "export 2024-12-22") == ["pdf"]
    assert found(past, "2024-12-22") == ["footer", "pdf"]
    assert found(past, "export 2024-12-01..2024-12-21") == ["csv"]
    assert (
        "Only episodes from 2024-12-22."
        in past.cli("recall", "--past", "export 2024-12-22", terminal=True).err
    )
    for date, text in (("2024-12-09", "Rename the queue."), ("2024-12-10", "Drain the outbox first.")):
        assert past.json("recall", "--past", date)[0]["turns"][0]["text"] == text
    assert past.cli("recall", "--past", "export 2024-12-25").out == "There are no episodes from 2024-12-25.\n"
    unmatched = past.cli("recall", "--past", "export 2024-12-10").out
    assert unmatched.startswith("The words match no episodes from 2024-12-10.") and "Export" not in unmatched
    assert found(past, "protocol 2024-06-18") == found(past, '"2024-06-18"') == ["mcp"]
    assert found(past, "export 2024-12-22", "--until", "2024-12-21") == ["csv"]


def test_a_files_name_finds_the_episodes_that_changed_it(past):
    both = ["csv.py", "CSV.PY", "export/csv.py", "./src/export/csv.py", r"src\export\csv.py", "src/export/"]
    both += [past.project / "src/export/csv.py", r"C:\other\src\export\csv.py", "who changed `csv.py:12`?"]
    for query in both:
        assert found(past, query) == ["csv", "mcp"], query
    for query, name in {
        "Makefile": "csv",
        "deploy": "mcp",
        "csv.py protocol": "mcp",
        "csv.py 2024-11": "mcp",
        "app/[slug]/page.tsx": "pdf",
        "My Notes.md": "footer",
        "2024-12-21-plan.md": "footer",
    }.items():
        assert found(past, query) == [name], query
    assert set(found(past, "export")) == {"csv", "pdf"}
    assert "Only" not in past.cli("recall", "--past", past.project / "other/Makefile").out


def test_a_hash_or_an_id_finds_its_episode_in_any_project(past):
    add_commits(past, [("Round each line of the invoice", "round.py")])
    full, key = past.git("rev-parse", "HEAD").strip(), past.json("show", "footer")["id"]
    for query in (full, full[:7], full[:9].upper(), f"why was {full[:8]} needed?", "round.py"):
        assert found(past, query) == [full], query
    assert found(past, key) == found(past, f"[{key}]") == found(past, key[:6]) == ["footer"]
    other = past.repository("billing")
    assert past.json("recall", "--past", full, cwd=other) == []
    assert "round.py" not in past.cli("recall", "--past", "round.py", cwd=other).out
    assert past.json("recall", "--past", "--all-projects", full, cwd=other)[0]["project_name"] == "shop"


def test_every_door_gives_the_same_episodes(past):
    with page_of(past) as address, past.agent() as agent, past.open() as memories:
        for query in ("export 2024-12-22", "2024-12", "csv.py", past.json("show", "night")["id"]):
            expected = [each["id"] for each in past.json("recall", "--past", query)]
            assert expected == rows(view(address, "/past", q=query)) != []
            assert expected == ids_in(agent("recall", query=query, past=True))
            assert expected == ids_in(agent("recall", query=query))
            assert expected == [each.episode.id for each in memories.recall(query, past=True)]
        page = view(address, "/past", q="csv.py 2024-12")
        assert page.select_one("#narrowed").text == (
            "Only episodes from 2024-12-01 to 2024-12-31 that changed csv.py."
        )
        assert "no episodes from 2024-12-25" in view(address, "/past", q="2024-12-25").text
        assert view(address, "/past", q="2024-12-09").select_one("a.row .end").text == "2024-12-09"
        others = agent("recall", query="export the orders as CSV on 2024-12-25")
        assert "no episodes from 2024-12-25" in others and "Export the orders" in others
        for budget in (20, 40, 70, 110):
            for asked in (None, True):
                for query in ("export csv.py 2024-12", "zebra 2024-12-22", "export 2024-12-25"):
                    assert tokens(agent("recall", query=query, max_tokens=budget, past=asked)) <= budget


def test_the_offset_that_is_named_leads_through_every_episode_once(box):
    for n in range(20):
        transcript(box, f"talk{n}", f"Round invoice {n} to cents.", f"Invoice {n} is rounded.")
    box.cli("learn")
    for query in ("invoice", "invoice last 2 days", "last 2 days"):
        for terminal in (True, False):
            seen, offset = [], ["0"]
            while offset:
                shown = box.cli("recall", "--past", query, "--offset", offset[0], terminal=terminal)
                seen += re.findall(r"Round invoice (\d+)", re.sub(r"\x1b\[[\d;]*m", "", shown.out))
                offset = re.findall(r"offset[ =](\d+)", shown.out + shown.err)
            assert sorted(map(int, seen)) == list(range(20)), (query, terminal)


def test_an_episode_leads_to_its_memories_and_to_what_the_agent_was_told(past):
    converse(past, "live", "Keep the sessions in Redis.", "They are in Redis.")
    live, footer = (past.json("show", name)["id"] for name in ("live", "footer"))
    key = past.add("Sessions live in Redis.", "--episode", live)
    assert [memory["id"] for memory in past.json("show", live)["memories"]] == [key]
    assert key in past.cli("show", live).out and key not in past.cli("show", footer).out
    with page_of(past) as address:
        page, other = view(address, f"/past/{live}"), view(address, f"/past/{footer}")
    assert rows(page) == [key] and len(page.select("[id^=turn-]")) == 2
    assert page.find("a", string="What the agent was told")["href"].startswith("/conversations/live?")
    assert rows(other) == [] and not other.find("a", string="What the agent was told")


def test_times_are_shown_in_the_users_zone_and_stored_in_utc(box):
    assert (
        minute("2025-01-06T20:30:00Z") == minute(local("2025-01-07 09:30").timestamp()) == "2025-01-07 09:30"
    )
    assert (day("2025-01-06T20:30:00Z"), day("9999-12-31T23:59:59Z")) == ("2025-01-07", "9999-12-31")
    start = datetime.now(UTC)
    key = box.add("Use pnpm.", "--forbid-command", "npm")
    run = box.json("show", key)["history"][0]["run"]
    box.cli("learn")
    converse(box, "live", "Keep the sessions in Redis.", "They are in Redis.")
    for command in (["history"], ["show", key], ["conversations"], ["conversations", "live"], ["undo", run]):
        shown = box.cli(*command).out
        times = [local(each) for each in re.findall(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d", shown)]
        assert times and all(abs(each - start) < timedelta(hours=1) for each in times), shown
        assert "UTC" not in shown
    assert box.json("show", key)["created_at"].endswith("Z")


def test_an_expiry_stays_the_day_that_was_typed_west_of_greenwich(box):
    box.env["TZ"] = os.environ["TZ"] = "HST10"
    time.tzset()
    key = box.add("The freeze is on.", "--expires-at", "2099-03-05")
    for command in (["show", key], ["recall", "freeze"]):
        assert re.findall(r"2099\S*\d", box.cli(*command).out) == ["2099-03-05"]
