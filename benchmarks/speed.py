"""Speed and memory at size, through a real stdio client. peer.py has the comparison at 1,000 memories.

Parts: small (start-up, the tool list, idle servers), large (100,000), import, upkeep, audit, million.

In `million`, nine tenths of the vectors are synthetic blends of two real ones.
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import ExitStack
from statistics import mean, median
from unittest.mock import patch

import large
import numpy as np
import psutil
from corpus import memories, queries
from support.harness import (
    MEMSERVER,
    connect,
    ids_in,
    machine,
    print_table,
    sandbox,
    write_lines,
)

from memory_server.embedding import onnx
from memory_server.settings import DEFAULT_MODELS

EMPTY_SERVER = "from mcp.server import MCPServer; MCPServer('empty').run()"
QUERIES = list(queries(100))


def milliseconds(call, *arguments, **options):
    started = time.perf_counter()
    call(*arguments, **options)
    return (time.perf_counter() - started) * 1000


def in_turns(calls, inputs):
    """Median milliseconds of each, alternating so that a busy moment hits all alike."""
    times = [[milliseconds(call, each) for call in calls] for each in inputs]
    return [median(column) for column in zip(*times, strict=True)]


def recaller(agent):
    agent("recall", query="warm up")
    return lambda query: agent("recall", query=query)


def resident(box):
    return sum(each.memory_info().rss for each in box.engines()) / 1e6


def processor_seconds(box):
    return sum(sum(each.cpu_times()[:2]) for each in (*psutil.Process().children(), *box.engines()))


def started(start, then):
    began = time.perf_counter()
    with start() as agent:
        then(agent)
        return time.perf_counter() - began


def small():
    with large.copy_of(large.imported(1000)[0]) as box, ExitStack() as stack:
        starts = {
            "handshake": (box.agent, lambda agent: None),
            "handshake, empty server": (
                lambda: connect([sys.executable, "-c", EMPTY_SERVER], box.env, box.project),
                lambda agent: None,
            ),
        }
        rounds = [[started(*each) for each in starts.values()] for _ in range(5)]
        yield from (
            (f"Start to {name}, s", median(times))
            for name, times in zip(starts, zip(*rounds, strict=True), strict=True)
        )

        commands = [[sys.executable, "-c", "import json"], [*MEMSERVER, "--help"]]
        runs = [
            lambda _, c=c: subprocess.run(c, env=box.env, cwd=box.project, capture_output=True, check=True)
            for c in commands
        ]
        python, usage = in_turns(runs, range(15))
        yield "`--help`: times `import json`", f"{usage / python:.1f} (of {python:.0f} ms)"

        recaller(ours := stack.enter_context(box.agent()))
        yield "Resident MB at 1,000, with the model", round(resident(box))
        tools = [tool.model_dump(by_alias=True, exclude_none=True) for tool in ours.ask("list_tools").tools]
        yield "Tool list, characters", len(json.dumps(tools, separators=(",", ":")))
        stack.close()

        for _ in range(8):
            recaller(stack.enter_context(box.agent()))
        time.sleep(5)
        before = processor_seconds(box)
        time.sleep(20)
        yield (
            "Eight idle servers, % of one core",
            (processor_seconds(box) - before) * 5,
        )


def top_ten(box):
    """The share of the exact top 10 that `recall` gives. Exact: every memory is scored, by the same formula."""
    from memory_server import open_memories

    with box.agent() as agent:
        fast = [
            set(ids_in(agent("recall", query=query, limit=10, max_tokens=4000))) for query in QUERIES[:40]
        ]
    ids, _, matrix = large.stored_vectors(box.home)
    model = onnx.load(DEFAULT_MODELS["onnx"], lambda: None)
    from memory_server.search import candidates, pipeline
    from memory_server.store.queries.search import Search

    def exact_nearest(self, on, vector, limit, within):
        best = np.argsort(-(matrix @ np.frombuffer(vector, np.float32)))[:3000]
        return self.passages((best + 1).tolist())

    with open_memories(box.project, home=box.home) as opened:
        with (
            patch.object(Search, "nearest", exact_nearest),
            patch.object(candidates, "_ROW_BUDGET", 10**9),
            patch.object(pipeline, "_DEPTH", 2000),
        ):
            exact = [{hit.memory.id for hit in opened.recall(query, limit=10)} for query in QUERIES[:40]]
        core, by_meaning = opened._caller().core, []
        for query in QUERIES[:40]:
            with core.store.read() as tx:
                by_vector = candidates.SearchQuery(query, {}, frozenset(), model.embed([query])[0].tobytes())
                found = {
                    ids[seq - 1]
                    for seq in candidates.find_candidates(core, tx, by_vector, core.filter(), 60)[0]
                }
            by_meaning.append(
                len(found & {ids[n] for n in np.argsort(-(matrix @ model.embed([query])[0]))[:10]}) / 10
            )
    return f"{mean(len(a & b) / len(b) for a, b in zip(fast, exact, strict=True) if b):.1%}; {mean(by_meaning):.1%}"


def hundred_thousand():
    with large.copy_of(large.imported(100_000)[0]) as box, large.copy_of(large.imported(1000)[0]) as alone:
        with box.agent() as agent:
            yield "Recall at 100,000, ms", in_turns([recaller(agent)], QUERIES)[0]
            yield "Resident MB at 100,000", resident(box)
        yield "Of the exact top 10: hybrid; by vector alone", top_ten(box)
        box.load(memories(1000), cwd=(other := box.repository("other")))
        with box.agent(other) as beside, alone.agent() as single:
            times = in_turns([recaller(beside), recaller(single)], QUERIES)
        yield "Recall at 1,000, ms: beside 100,000; alone", "; ".join(f"{ms:.1f}" for ms in times)
        ui = box.spawn("ui", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        try:
            from urllib.request import ProxyHandler, build_opener

            host, token = ui.stdout.readline().strip().split("/?")
            pages = [
                lambda _, p=p: build_opener(ProxyHandler({})).open(f"{host}/{p}{token}").read()
                for p in ("memories?", "memories?q=socket+tim&")
            ]
            yield (
                "Page at 100,000, ms: list; search",
                "; ".join(f"{ms:.0f}" for ms in in_turns(pages, range(5))),
            )
        finally:
            ui.terminate()
            ui.wait()


def importing():
    model, texts = (
        onnx.load(DEFAULT_MODELS["onnx"], lambda: None),
        [record["text"] for record in memories(4000)],
    )
    yield "The embedder alone, a second", round(len(texts) / milliseconds(model.embed, texts) * 1000)
    for count in (10_000, 100_000):
        seconds, peak = large.imported(count)[1]
        yield f"Import of {count:,}: a second; peak MB", f"{count / seconds:.0f}; {peak:.0f}"


def upkeep():
    from memory_server.store.sqlite.driver import connect as open_file

    with large.copy_of(large.imported(100_000)[0]) as box:
        # As after earlier runs: all that is there has been compared.
        open_file(box.home / "memory.db").execute("UPDATE documents SET stage = 2").connection.close()
        with box.agent() as agent:
            recall = recaller(agent)
            yield "100 recalls at 100,000, s", sum(milliseconds(recall, query) for query in QUERIES) / 1000
            box.load(memories(100, seed=4))
            env = box.env | {"MEMORY_SERVER_UPKEEP": "true"}
            yield "Daily upkeep after 100 new, s", milliseconds(box.run, "upkeep", env=env) / 1000
            box.load(memories(100, seed=6))
            process, waits = box.spawn("upkeep", env=env, stdout=subprocess.DEVNULL), []
            for record in memories(10_000, seed=8):
                if process.poll() is not None:
                    break
                waits.append(milliseconds(agent.remember, record["text"]))
            yield (
                f"{len(waits)} remembers during one, ms: median; longest",
                f"{median(waits):.0f}; {max(waits):.0f}",
            )


def audit():
    def rows():
        for n, record in enumerate(memories(10_000)):
            call = {"type": "tool_use", "id": f"t{n}", "name": "Read", "input": {"file_path": f"f{n % 300}"}}
            yield {
                "type": "assistant",
                "message": {"id": f"m{n}", "usage": {"input_tokens": n + 1}, "content": [call]},
            }
            yield {
                "type": "user",
                "message": {
                    "content": [
                        {"type": "tool_result", "tool_use_id": f"t{n}", "content": record["text"] * 135}
                    ]
                },
            }

    with sandbox() as box:
        path = write_lines(box.folder / "big.jsonl", rows())
        seconds, peak = large.watched(box.spawn("audit", path, stdout=subprocess.DEVNULL))
        yield f"Audit of {path.stat().st_size / 1e6:.0f} MB: s; peak MB", f"{seconds:.1f}; {peak:.0f}"


def million():
    with (
        large.million() as big,
        large.copy_of(large.imported(100_000)[0]) as box,
        big.agent() as one,
        box.agent() as other,
    ):
        times = in_turns([recaller(one), recaller(other)], QUERIES[:50])
    yield "Recall, ms: at 1,000,000; at 100,000", "; ".join(f"{ms:.0f}" for ms in times)


PARTS = {
    "small": small,
    "large": hundred_thousand,
    "import": importing,
    "upkeep": upkeep,
    "audit": audit,
    "million": million,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    chosen = parser.parse_args().parts
    print(machine())
    for part in chosen:
        print_table([part, "Result"], list(PARTS[part]()))
