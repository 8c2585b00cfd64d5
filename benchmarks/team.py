"""32 server processes on one PostgreSQL with 100,000 memories, across a crash and restart of the database.

The servers call without a pause, one `remember` to three `recall`s. They share the cores with the database, so this
measures the machine's limit more than the database's.
"""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median, quantiles
from threading import Barrier

import large
from corpus import memories, queries
from support.harness import MEMSERVER, connect, ids_in, machine, print_table, sandbox
from support.postgres_server import postgres_server

SERVERS, SECONDS = 32, 30


def work(box, number, ready, until):
    """One remember to three recalls, without a pause. Gives each call's tool, start, seconds and id."""
    chance, calls = random.Random(number), []
    texts, questions = memories(100_000, 100 + number), queries(100_000, number)
    with connect(
        [*MEMSERVER, "serve"], box.env | {"MEMORY_SERVER_AUTHOR": f"agent{number}"}, box.project
    ) as agent:
        while "still being" in agent("recall", query="warm up"):
            pass
        ready.wait()
        while not until or time.monotonic() < until[0]:
            tool, given = (
                ("remember", {"text": next(texts)["text"]})
                if chance.random() < 0.25
                else ("recall", {"query": next(questions)})
            )
            started = time.monotonic()
            failed, reply = agent.attempt(tool, **given)
            calls.append(
                ("error" if failed else tool, started, time.monotonic() - started, ids_in(reply)[:1])
            )
            time.sleep(0.2 * failed)
    return calls


def main():
    _, texts, vectors = large.stored_vectors(large.imported(100_000)[0] / "store")
    with (
        postgres_server() as server,
        sandbox(database_url=(url := server.new_database()), upkeep=False) as box,
    ):
        large.fill(box, zip(texts, vectors, strict=True), database_url=url)
        server.sql(url, "VACUUM ANALYZE")
        rows = [["Database size, MB", round(box.json("stats")["store_bytes"] / 1e6)]]
        with box.agent() as agent:
            for tool, name, inputs in (
                ("recall", "query", queries(60)),
                ("remember", "text", (m["text"] for m in memories(60, 99))),
            ):
                times = []
                for each in inputs:
                    started = time.monotonic()
                    agent(tool, **{name: each})
                    times.append(time.monotonic() - started)
                rows.append([f"One server alone: {tool}, median ms", round(median(times) * 1000)])
        ready, until = Barrier(SERVERS + 1, timeout=600), []
        with ThreadPoolExecutor(SERVERS) as pool:
            running = [pool.submit(work, box, n, ready, until) for n in range(SERVERS)]
            ready.wait()
            time.sleep(SECONDS)
            crashed = time.monotonic()
            server.crash()
            server.start()
            back = time.monotonic()
            until.append(back + SECONDS / 2)
        calls = [call for future in running for call in future.result()]
        stored = {key for (key,) in server.sql(url, "SELECT id FROM memories")}
    steady = [call for call in calls if call[1] + call[2] < crashed]
    rows.append([f"{SERVERS} servers: calls a second", round(len(steady) / SECONDS)])
    for tool in ("recall", "remember"):
        times = [seconds * 1000 for kind, _, seconds, _ in steady if kind == tool]
        rows.append(
            [
                f"{SERVERS} servers: {tool}, median; 95th percentile ms",
                f"{median(times):.0f}; {quantiles(times, n=20)[-1]:.0f}",
            ]
        )
    written = {ids[0] for kind, _, _, ids in calls if kind == "remember"}
    errors = [started for kind, started, _, _ in calls if kind == "error"]
    rows.append(["Writes acknowledged; lost", f"{len(written)}; {len(written - stored)}"])
    rows.append(
        [
            "Errors: before the crash; in all; after the restart",
            f"{sum(c[0] == 'error' for c in steady)}; {len(errors)}; {sum(t > back for t in errors)}",
        ]
    )
    rows.append(
        [
            "Servers that went on after the restart",
            sum(any(c[0] != "error" and c[1] > back for c in f.result()) for f in running),
        ]
    )
    print(machine())
    print_table(["Measure", "Result"], rows)


if __name__ == "__main__":
    main()
