"""Beside mcp-memory-service in one run, through a real stdio client, with the past on.

The texts are docstring sentences, and LoCoMo turns if folders of them are given. Each side holds 1,000 of them.
With `--conversations` it also learns 300 transcripts, and times a prompt's hook beside Python's start.

Memory is the proportional set size of all processes, after three idle minutes. Half of our recall is the search of
the past, which the peer lacks, and most of the rest is reading candidates from SQLite. A copy of the indexes in
memory would be faster, at the price of a second search path.
"""

import argparse
import gzip
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import large
import psutil
from corpus import memories, queries
from support.harness import MODEL_CACHE, connect, machine, print_table, read_lines, sandbox

from memory_server.settings import DEFAULT_MODELS

STORED, TIMED, RUN = 1000, 100, 20
IDLE_SECONDS = 180
TRANSCRIPTS = 300


@dataclass
class Texts:
    name: str
    stored: list[dict]
    new: list[str]
    queries: list[str]
    about_past: list[str] = field(default_factory=list)


def docstrings():
    new = [record["text"] for record in memories(TIMED, 3)]
    return Texts("docstrings", list(memories(STORED)), new, list(queries(TIMED)))


def locomo(folders):
    turns = list(dict.fromkeys(row["text"] for each in folders for row in read_lines(each / "corpus.jsonl")))
    asked = [row["query"] for each in folders for row in read_lines(each / "queries.jsonl")]
    return Texts("LoCoMo", [{"text": text} for text in turns[:STORED]], turns[STORED:][:TIMED], asked[:TIMED])


@dataclass
class Side:
    box: object
    start: object
    recall: object
    remember: object


@contextmanager
def ours(texts, past):
    with sandbox() as box:
        box.load(texts.stored)
        box.run("learn", "--wait", *past)
        box.run("upkeep")
        turns = [turn["text"].split() for episode in box.json("list", "--past") for turn in episode["turns"]]
        # No query is asked twice, since the peer keeps the vectors of those that it has seen.
        phrases = (" ".join(words[n : n + 9]) for n in range(9) for words in turns if len(words) >= n + 9)
        texts.about_past = list(dict.fromkeys(phrases))[:TIMED]
        yield Side(
            box,
            box.agent,
            lambda agent, query: agent("recall", query=query),
            lambda agent, text: agent.remember(text),
        )


@contextmanager
def theirs(texts, venv):
    from huggingface_hub import hf_hub_download

    home, filled = large.CACHE / "peer", large.CACHE / "peer" / texts.name
    models = home / ".cache/mcp_memory/onnx_models/all-MiniLM-L6-v2/onnx"
    with sandbox() as box:
        env = {"PATH": box.env["PATH"], "HOME": str(home), "MCP_MEMORY_STORAGE_BACKEND": "sqlite_vec"}
        env |= {"MCP_MEMORY_SQLITE_PATH": str(box.folder / "peer.db"), "MCP_MEMORY_USE_ONNX": "1"}
        env |= {
            "MCP_MEMORY_ONNX_ALLOW_DOWNLOAD": "0",
            "MCP_MDNS_ENABLED": "false",
            "MCP_HTTP_ENABLED": "false",
        }
        env |= {"ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1"}
        side = Side(
            box,
            lambda: connect([venv / "bin" / "memory", "server"], env, box.project, mode="legacy"),
            lambda agent, query: agent("memory_search", query=query, limit=8),
            lambda agent, text: agent("memory_store", content=text, conversation_id="benchmark"),
        )
        if not filled.exists():
            models.mkdir(parents=True, exist_ok=True)
            for name in ("onnx/model.onnx", "tokenizer.json"):
                fetched = hf_hub_download(DEFAULT_MODELS["onnx"], name, cache_dir=f"{MODEL_CACHE}/hub")
                shutil.copy(fetched, models / Path(name).name)
            with side.start() as agent:
                for record in texts.stored:
                    side.remember(agent, record["text"])
            filled.mkdir()
            for path in box.folder.glob("peer.db*"):
                shutil.copy(path, filled)
        shutil.copytree(filled, box.folder, dirs_exist_ok=True)
        yield side


def seconds(call, *arguments):
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def row(measure, figures, unit):
    mine, other = figures
    return [f"{measure}, {unit}", f"{mine:.1f}", f"{other:.1f}", f"{mine / other:.2f}", f"{other / mine:.1f}"]


def calls(sides, texts):
    with ExitStack() as stack:
        agents = [stack.enter_context(side.start()) for side in sides]
        for side, agent in zip(sides, agents, strict=True):
            side.recall(agent, "warm up")
        time.sleep(5)  # For what each does after its start.
        # The benchmark's own queries have little to do with the past, so that search mostly ends early.
        for name, label, inputs in (
            ("recall", "`recall`", texts.queries),
            *([("recall", "`recall` of what the past holds", texts.about_past)] if texts.about_past else []),
            ("remember", "`remember`", texts.new),
        ):
            times = [[] for _ in sides]
            # In runs: each side's worker threads spin for a while after a call, on the other's time.
            for start in range(0, TIMED, RUN):
                for side, agent, own in zip(sides, agents, times, strict=True):
                    time.sleep(0.3)
                    own += [seconds(getattr(side, name), agent, each) for each in inputs[start : start + RUN]]
            yield row(label, [median(own) * 1000 for own in times], "ms")
        times = [[] for _ in sides]
        for side, agent, own in zip(sides, agents, times, strict=True):
            for text, query in zip(texts.new[: 2 * RUN], texts.queries[:: TIMED // (2 * RUN)], strict=False):
                side.remember(agent, f"Later: {text}")
                own.append(seconds(side.recall, agent, f"and {query}"))
        yield row("`recall` right after a `remember`", [median(own) * 1000 for own in times], "ms")


def starts(sides, texts):
    def first_recall(side):
        started = time.perf_counter()
        with side.start() as agent:
            side.recall(agent, texts.queries[0])
            return (time.perf_counter() - started) * 1000

    rounds = []
    for _ in range(5):
        sides[0].box.end_engines()
        rounds.append(list(map(first_recall, sides)))
    yield row("The first client, start to first recall", map(median, zip(*rounds, strict=True)), "ms")
    with sides[0].box.serving():
        rounds = [list(map(first_recall, sides)) for _ in range(5)]
    yield row("A further client, start to first recall", map(median, zip(*rounds, strict=True)), "ms")


def idle(sides, texts):
    with ExitStack() as stack:
        groups, agents, me = [], [], psutil.Process()
        for side in sides:
            before = set(me.children())
            for query in texts.queries[:8]:
                side.recall(agent := stack.enter_context(side.start()), query)
            agents.append(agent)
            groups.append({*me.children(), *side.box.engines()} - before)
        time.sleep(IDLE_SECONDS)
        families = [
            [each for top in group for each in (top, *top.children(recursive=True))] for group in groups
        ]
        sizes = [sum(each.memory_full_info().pss for each in family) / 1e6 for family in families]
        yield row("Eight idle clients, all processes", sizes, "MB")
        woken = [
            seconds(side.recall, agent, texts.queries[9]) for side, agent in zip(sides, agents, strict=True)
        ]
        yield row("The first recall after three idle minutes", [each * 1000 for each in woken], "ms")


def with_a_past(folder):
    """Real transcripts, and as many of them again under other ids as it takes to have 300."""
    paths = sorted(folder.glob("*/*.gz"))
    with sandbox() as box:
        (copies := box.folder / "transcripts").mkdir()
        for n, path in enumerate(islice(cycle(paths), TRANSCRIPTS)):
            text = gzip.decompress(path.read_bytes()).decode()
            (copies / f"{n}.jsonl").write_text(re.sub('"(?:uuid|sessionId)":"', rf"\g<0>{n}-", text), "utf-8")
        started = time.perf_counter()
        waited = seconds(box.run, "learn", copies)
        while "left to embed" in box.run().stdout:
            time.sleep(5)
        yield "The wait for `learn`; until all is embedded, s", waited, time.perf_counter() - started
        turns = [turn for episode in box.json("list", "--past", "-n", "60") for turn in episode["turns"]]
        prompts = [turn["text"] for turn in turns if turn["kind"] == "prompt"]
        python = partial(subprocess.run, [sys.executable, "-c", "import json"], env=box.env, check=True)
        with box.serving():
            time.sleep(10)  # For what the engine does after its start.
            rounds = [
                (
                    seconds(partial(box.hook, "UserPromptSubmit", session=f"s{n // 5}", prompt=text)),
                    seconds(python),
                )
                for n, text in enumerate(prompts)
            ]
        yield (
            "A prompt's hook; `import json`, ms",
            *(median(each) * 1000 for each in zip(*rounds, strict=True)),
        )


PARTS = {"calls": calls, "starts": starts, "idle": idle}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("venv", type=Path, help="holds mcp-memory-service[sqlite]==12.4.0 and tokenizers<1")
    parser.add_argument("--locomo", nargs="+", type=Path, help="folders with corpus.jsonl and queries.jsonl")
    parser.add_argument("--past", nargs="+", type=Path, default=[], help="transcripts to learn first")
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=list(PARTS))
    parser.add_argument("--conversations", type=Path, help="holds PROJECT/*.jsonl.gz")
    options = parser.parse_args()
    print(machine())
    if options.conversations:
        rows = [(name, one, other, one / other) for name, one, other in with_a_past(options.conversations)]
        print_table(["300 transcripts", "First", "Second", "Ratio"], rows)
    for chosen in [docstrings(), *([locomo(options.locomo)] if options.locomo else [])] * bool(options.parts):
        past = [path.resolve() for path in options.past]
        with ours(chosen, past) as one, theirs(chosen, options.venv.absolute()) as other:
            rows = [each for part in options.parts for each in PARTS[part]([one, other], chosen)]
        print_table([chosen.name, "Ours", "Peer", "Share", "Times faster"], rows)
