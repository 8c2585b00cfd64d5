"""A transcript that has grown is read from its last prompt, and gives what reading it whole gives."""

import gzip
import json
from contextlib import closing
from datetime import UTC, datetime
from itertools import count
from unittest.mock import patch

import pytest
from support import client_transcripts as made
from support.past import called, replied, rows_of, said

from memory_server.past import learning, transcripts
from memory_server.store.sqlite.driver import connect

TOKEN = "ghp_" + "a1B2c3D4e5" * 4


@pytest.fixture(autouse=True)
def checkpoints_for_small_files(monkeypatch):
    monkeypatch.setattr(learning, "_CHECKPOINT_FROM_BYTES", 0)


class Pasts:
    """Gives each reading a project with a past of its own."""

    def __init__(self, box):
        self.box, self.numbers = box, count()

    def new(self):
        return self.box.open(home=self.box.folder / f"home-{next(self.numbers)}")

    def learn(self, memories, path):
        """Returns how many rows were parsed."""
        entered = transcripts._Collector.entered
        with (
            patch.object(transcripts._Collector, "entered", autospec=True, side_effect=entered) as told,
            patch("memory_server.past.vectors.fill", return_value=0),
        ):
            assert memories.learn(path).errors == []
        return told.call_count

    def kept(self, memories):
        with closing(connect(memories._app.settings.home / "past.db")) as file:
            turns = "SELECT kind, at, branch, row_id, fingerprint, text, fix FROM turns ORDER BY at, seq"
            others = (
                "SELECT path FROM files ORDER BY rowid",
                "SELECT value FROM bookmarks WHERE name LIKE 'providers%'",
            )
            return [file.execute(query).fetchall() for query in (turns, *others)]

    def whole(self, path):
        with self.new() as memories:
            self.learn(memories, path)
            return self.kept(memories)


@pytest.fixture
def pasts(box):
    return Pasts(box)


def lines(rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows).encode()


def conversation(box):
    """Later rows depend on earlier ones in each way that they can."""
    started = "Command running in background with ID: b1"
    ended = "<task-notification><task-id>b1</task-id><status>failed</status></task-notification>"
    slow_call, slow_result = called("Bash", "Exit code 1\nKeyError: 'slow'", True, command="make slow")
    rows = rows_of(
        box,
        "s1",
        said("Seed the database for <private>Zorblatt</private>."),
        *called("Bash", f"TOKEN={TOKEN}", command="make seed"),
        *called("CronCreate", prompt="Poll the build server."),
        *called("Bash", started, command="make serve", run_in_background=True),
        replied("Done. What is the database password?"),
        said("Tq7vLm29xWp"),
        replied("Let me look."),
        *called("Bash", "Exit code 1\nerror: unknown option '--fast'", True, command="pytest --fast tests"),
        *called("Bash", command="pytest tests"),
        *called("Edit", file_path=str(box.project / "seed.py")),
        replied("Done."),
        said("Poll the build server."),
        replied("Zorblatt is seeded with Tq7vLm29xWp."),
        said("Seed it again."),
        *called("Bash", command="make seed"),
        slow_call,
        said("Go on meanwhile."),
        slow_result,
        said(ended),
        replied("Done."),
        said("Rename the seed script."),
        replied("Done."),
    )
    return [*rows[:-2], rows[0], *rows[-2:]]


@pytest.mark.parametrize("step", [150, 1100])
@pytest.mark.full
def test_however_it_is_cut_the_result_is_that_of_one_reading(box, pasts, step):
    data, path = lines(conversation(box)), box.folder / "t.jsonl"
    with pasts.new() as memories:
        for end in (*range(data.index(b"\n") + 1, len(data), step), len(data)):
            path.write_bytes(data[:end])
            pasts.learn(memories, path)
        assert pasts.kept(memories) == pasts.whole(path)
        assert len(pasts.kept(memories)[0]) == 15
    saved = b"".join(each.read_bytes() for each in box.folder.glob("home-0/cache/transcripts/*")).lower()
    assert saved and not any(word in saved for word in (b"zorblatt", b"tq7v", b"a1b2", b"poll", b"make"))


@pytest.mark.parametrize("write", [made.codex, made.older_codex, made.gemini, made.copilot])
def test_so_it_is_for_each_client(box, pasts, write):
    path = write(box, "s1", box.project / "web")
    rows = path.read_bytes().splitlines(keepends=True)
    with pasts.new() as memories:
        for end in range(1, len(rows) + 1):
            path.write_bytes(b"".join(rows[:end]))
            parsed = pasts.learn(memories, path)
        assert parsed <= 2 and pasts.kept(memories) == pasts.whole(path)


def test_and_for_a_session_in_opencodes_database(box, pasts):
    path = made.opencode(box, "s1", box.project / "web")
    with pasts.new() as memories:
        pasts.learn(memories, path)
        with closing(made.opencode_database(box)[1]) as database:
            made.add_opencode_message(database, "s1", "user", "Round the discount down.")
            made.add_opencode_message(database, "s1", "assistant", made.LAST)
        assert pasts.learn(memories, path) == 4 and pasts.kept(memories) == pasts.whole(path)


def exchanges(box, number, **options):
    texts = [text for n in range(number) for text in (f"Paint page {n} green.", "Done.")]
    return rows_of(box, "s1", *texts, **options)


@pytest.mark.parametrize("form", ["plain", "packed", "utf-16"])
def test_only_the_rows_from_the_last_prompt_are_parsed(box, pasts, form):
    rows, path = exchanges(box, 20), box.folder / ("t.jsonl.gz" if form == "packed" else "t.jsonl")
    encode = {"plain": bytes, "packed": gzip.compress, "utf-16": lambda data: data.decode().encode("utf-16")}[
        form
    ]
    with pasts.new() as memories:
        path.write_bytes(encode(lines(rows[:-2])))
        assert pasts.learn(memories, path) == 38
        path.write_bytes(encode(lines(rows)))
        assert pasts.learn(memories, path) == 4 and pasts.kept(memories) == pasts.whole(path)


@pytest.mark.parametrize("change", ["one word", "shorter", "damaged checkpoint"])
def test_a_file_that_was_rewritten_is_read_whole(box, pasts, change):
    rows, path = exchanges(box, 5), box.folder / "t.jsonl"
    with pasts.new() as memories:
        path.write_bytes(lines(rows[:8]))
        pasts.learn(memories, path)
        for saved in box.folder.glob("home-0/cache/transcripts/*") if change == "damaged checkpoint" else ():
            saved.write_text('["')
        rewritten = lines(rows[:4] if change == "shorter" else rows)
        path.write_bytes(
            rewritten if change == "damaged checkpoint" else rewritten.replace(b"page 1", b"part 1")
        )
        assert pasts.learn(memories, path) == rewritten.count(b"\n")
        assert ("Paint part 1 green." in str(pasts.kept(memories))) == (change != "damaged checkpoint")


def test_what_an_earlier_reading_left_out_is_read_once_it_is_let_in(box, pasts):
    rows, path = exchanges(box, 3), box.folder / "t.jsonl"
    for end, user_words in ((4, False), (6, True)):
        path.write_bytes(lines(rows[:end]))
        with box.open(user_words=user_words) as memories:
            pasts.learn(memories, path)
            kept = pasts.kept(memories)
    assert kept == pasts.whole(path)


def test_a_purge_deletes_the_checkpoints(box):
    box.cli("learn", box.write("t.jsonl", lines(exchanges(box, 2, start=datetime.now(UTC)))))
    assert list(box.home.glob("cache/transcripts/*"))
    box.cli("purge", "s1", "--yes")
    assert not list(box.home.glob("cache/transcripts/*"))
