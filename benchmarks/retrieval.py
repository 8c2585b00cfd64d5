"""Retrieval quality, through `import` and a real MCP client.

Each folder holds corpus.jsonl (source, text) and queries.jsonl (query, relevant sources).
Folders named NAME-1, NAME-2 ... are separate stores whose queries are pooled.

It asks with default settings and room for ten hits. The int8 model gives slightly other vectors on another
processor, which moves the third digit. `--rerank` was measured on the first two LoCoMo conversations.
"""

import argparse
import re
import time
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path
from statistics import mean, median

from support.harness import ids_in, machine, print_table, read_lines, sandbox


def ask(folder, settings, past):
    """For each query: the relevant sources, those found in order, and the milliseconds."""
    with sandbox(upkeep=False, **settings) as box:
        box.run("import", folder.resolve() / "corpus.jsonl")
        sources = {memory["id"]: memory["source"] for memory in box.json("list")}
        if past:
            box.run("learn", "--wait", past.resolve())
        with box.agent() as agent:
            while "Not reranked" in (reply := agent("recall", query=box.json("list", "-n", 1)[0]["text"])):
                if "being fetched" not in reply:
                    raise SystemExit(reply)
            for line in read_lines(folder / "queries.jsonl"):
                started = time.perf_counter()
                reply = agent("recall", query=line["query"], limit=10, max_tokens=4000)
                elapsed = (time.perf_counter() - started) * 1000
                yield set(line["relevant"]), [sources.get(key, "the past") for key in ids_in(reply)], elapsed


def summary(name, results):
    asked = [(relevant, found) for relevant, found, _ in results if relevant]
    unrelated = [set(found) <= {"the past"} for relevant, found, _ in results if not relevant]
    return [
        name,
        len(asked),
        *(mean(len(relevant & set(found[:k])) / len(relevant) for relevant, found in asked) for k in (5, 10)),
        *(mean(float(bool(relevant & set(found[:k]))) for relevant, found in asked) for k in (5, 10)),
        f"{mean(unrelated):.1%} of {len(unrelated)}" if unrelated else "",
        f"{mean(not found for relevant, found, _ in results if not relevant):.1%}" if unrelated else "",
        round(median(elapsed for _, _, elapsed in results)),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--rerank", action="store_true", help="needs the extra [models]")
    parser.add_argument("--postgres", action="store_true", help="start a PostgreSQL server and use that")
    parser.add_argument("--past", type=Path, help="a folder of transcripts to learn beside the memories")
    options = parser.parse_args()
    pooled = defaultdict(list)
    if options.postgres:
        from support.postgres_server import postgres_server
    with postgres_server() if options.postgres else nullcontext() as server:
        for folder in options.folders:
            settings = {"rerank": options.rerank} | (
                {"database_url": server.new_database()} if server else {}
            )
            pooled[re.sub(r"-\d+$", "", folder.name)] += ask(folder, settings, options.past)
    print(machine())
    headers = [
        "Set",
        "Queries",
        "Recall@5",
        "Recall@10",
        "Hit@5",
        "Hit@10",
        "Unrelated: no memory",
        "Nothing at all",
        "Median ms",
    ]
    print_table(headers, [summary(name, results) for name, results in pooled.items()])


if __name__ == "__main__":
    main()
