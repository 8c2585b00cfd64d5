"""Where the time of a call goes, from the client's side to the server's and back. It takes the options of peer.py.

The server runs with a timer around each stage. Both processes read the same clock.
"""

import argparse
import json
import os
import sys
import time
from bisect import bisect
from functools import wraps
from itertools import accumulate, pairwise
from pathlib import Path
from pkgutil import resolve_name
from statistics import median

#: Each stage ends when this function starts (>) or returns (<), in the server.
STAGES = {
    "The client and the pipe, until the model starts": "<mcp.backend:Backend.head_start",
    "The SDK takes the call in": ">mcp.server:Handlers._call",
    "The project, files and commits; for `remember`, the write with its sync": ">embedding.process:ModelProcess.embed",
    "Waiting for the model beyond that": "<embedding.process:ModelProcess.embed",
    "Searching memories; for `remember`, similar ones": "<search.pipeline:_run_stages",
    "Rendering; searching the past": "<mcp.server:Handlers._call",
    "The SDK sends the reply": ">mcp.after_reply:AfterReply.start",
}
LAST_STAGE = "The pipe and the client"


def serve(output):
    """Be the server, and write down at its end when each stage ended."""
    moments = []

    def timed(function, stage, at_start):
        @wraps(function)
        def wrapper(*arguments, **named):
            started = time.perf_counter()
            result = function(*arguments, **named)
            moments.append((started if at_start else time.perf_counter(), stage))
            return result

        return wrapper

    for stage, place in STAGES.items():
        module, _, path = place[1:].partition(":")
        owner, _, name = path.rpartition(".")
        holder = resolve_name(f"memory_server.{module}:{owner}")
        setattr(holder, name, timed(getattr(holder, name), stage, place[0] == ">"))

    def leave(code, leave=os._exit):
        Path(output).write_text(json.dumps(sorted(moments)))
        leave(code)

    os._exit = leave
    resolve_name("memory_server.mcp.start:serve")()


def trace(side, texts):
    from support.harness import connect

    output, calls = side.box.folder / "moments.json", {}
    with connect(
        [sys.executable, os.path.abspath(__file__), "--serve", str(output)], side.box.env, side.box.project
    ) as agent:
        side.recall(agent, "warm up")
        time.sleep(5)
        for name, call, inputs in (
            ("Recall", side.recall, texts.queries),
            ("Recall that the past answers", side.recall, texts.about_past),
            ("`remember`", side.remember, texts.new),
        ):
            for each in inputs:
                started = time.perf_counter()
                call(agent, each)
                calls.setdefault(name, []).append((started, time.perf_counter()))
    moments = json.loads(output.read_text())
    times = [at for at, _ in moments]

    def durations(start, end):
        ended = {stage: at for at, stage in moments[bisect(times, start) : bisect(times, end)]}
        # The client may have its reply before the server has noted that it sent it.
        edges = accumulate([start, *(ended.get(stage, end) for stage in STAGES), end], max)
        return [*(later - earlier for earlier, later in pairwise(edges)), end - start]

    columns = [
        [f"{1000 * median(stage):.1f}" for stage in zip(*(durations(*span) for span in spans), strict=True)]
        for spans in calls.values()
    ]
    return [f"{texts.name}, median ms", *calls], list(
        zip([*STAGES, LAST_STAGE, "The whole call"], *columns, strict=True)
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve(sys.argv[2])
    import peer
    from support.harness import machine, print_table

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--locomo", nargs="+", type=Path, help="folders with corpus.jsonl and queries.jsonl")
    parser.add_argument("--past", nargs="+", type=Path, default=[], help="transcripts to learn first")
    options = parser.parse_args()
    print(machine())
    chosen = peer.locomo(options.locomo) if options.locomo else peer.docstrings()
    with peer.ours(chosen, [path.resolve() for path in options.past]) as ours:
        print_table(*trace(ours, chosen))
