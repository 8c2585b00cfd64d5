"""What `distill` learns from a project's older three quarters, and whether that arrives in time in the last one.

CONVERSATIONS is a folder of Claude Code's transcripts, as *.jsonl.gz. No command in them is run. REPLIES is a folder
for the judge's part. Each prompt is put there as prompt-N.txt, and the run waits until a model's answer is in
reply-N.txt. Replies that are there already are replayed.

The run writes memories.jsonl and all that was injected there. If a model has then written labels.json, with
`true` (the texts that are true and lasting) and `moments` (each with a `conversation`, a time `at`, a `kind` and the
texts that `hold` its knowledge), it prints the shares.

The judge's instructions were tuned on two projects, and a third was set aside.
"""

import argparse
import json
import re
import shlex
import sys
import time
from collections import defaultdict
from datetime import datetime
from pathlib import Path

from support.harness import ids_in, machine, print_table, sandbox, write_lines

_MEMORY_LINE = re.compile(r"(?m)^  \[(\w{10})\] \(.*?\) (.*)$")


def judge(folder):
    """As `distill_command`. Ids differ from run to run, so those in a replayed reply are matched by their texts."""
    prompt, counter = sys.stdin.read(), folder / "calls"
    counter.write_text(number := str(int(counter.read_text()) + 1))
    asked, answer = folder / f"prompt-{number}.txt", folder / f"reply-{number}.txt"
    if not answer.exists():
        asked.write_text(prompt)
    while not answer.exists():
        time.sleep(1)
    reply, present = answer.read_text(), {text: key for key, text in _MEMORY_LINE.findall(prompt)}
    for key, text in _MEMORY_LINE.findall(asked.read_text()):
        reply = reply.replace(key, present.get(text, key))
    print(reply)


def distil(box, paths, replies):
    box.run("learn", "--wait", *paths)
    (replies / "calls").write_text("0")
    box.set(
        distill_command=shlex.join([sys.executable, __file__, "--judge", str(replies)]), distill_seconds=3600
    )
    report, memories = box.json("distill"), box.json("list", "--tag", "learned", "-n", "1000")
    write_lines(replies / "memories.jsonl", memories)
    write_lines(replies / "refused.jsonl", report["refused"])
    return report, memories


def injections(box, paths):
    """By conversation, the time of each event that injected something, with the text."""
    from replaying import replay

    found = defaultdict(list)
    for session, row, name, _, text in replay(box, paths):
        if text:
            found[session].append({"at": row["timestamp"], "event": name, "text": text})
    return found


def in_time(moment, told, ids):
    """An error's time is that of its call. What is said at that call reaches the agent too late for it."""
    at = datetime.fromisoformat(moment["at"])
    earlier = (
        each
        for each in told[moment["conversation"]]
        if each["event"] == "SessionStart" or datetime.fromisoformat(each["at"]) < at
    )
    return any(ids.get(text) in ids_in(each["text"]) for each in earlier for text in moment["hold"])


def main(conversations, replies):
    from replaying import in_order

    paths = in_order(conversations)
    older, later = paths[: len(paths) * 3 // 4], paths[len(paths) * 3 // 4 :]
    with sandbox(past="true") as box:
        report, memories = distil(box, older, replies)
        told = injections(box, later)
    (replies / "injected.json").write_text(json.dumps(told, indent=1))
    figures = {
        "Conversations": report["conversations"],
        "Calls": report["calls"],
        "Tokens for each": report["tokens"] // report["conversations"],
        "Refused": len(report["refused"]),
        "Memories": len(memories),
    }
    if (replies / "labels.json").exists():
        labels, ids = (
            json.loads((replies / "labels.json").read_text()),
            {m["text"]: m["id"] for m in memories},
        )
        moments = labels["moments"]
        figures["True and lasting"] = len(ids.keys() & set(labels["true"]))
        figures |= {"Moments": len(moments), "Held": sum(bool(each["hold"]) for each in moments)}
        figures["In time"] = sum(in_time(each, told, ids) for each in moments)
    print(machine())
    print_table(list(figures), [figures.values()])


if __name__ == "__main__":
    if sys.argv[1:2] == ["--judge"]:
        sys.exit(judge(Path(sys.argv[2])))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("conversations", type=Path, metavar="CONVERSATIONS")
    parser.add_argument("replies", type=Path, metavar="REPLIES")
    options = parser.parse_args()
    options.replies.mkdir(parents=True, exist_ok=True)
    main(options.conversations.resolve(), options.replies.resolve())
