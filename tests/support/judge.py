"""A scripted judge for `distill_command`. Run as a program, it logs its prompt and does what the test has set."""

import json
import os
import shlex
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path


def item(text, quote, kind="constraint", **more):
    return {"kind": kind, "text": text, "quote": quote, **more}


class Judge:
    def __init__(self, box):
        self.folder = box.folder / "judge"
        self.folder.mkdir()
        box.set(distill_command=shlex.join([sys.executable, "-S", __file__, str(self.folder)]))
        self.replies()

    def does(self, **script):
        (self.folder / "script.json").write_text(json.dumps(script))

    def replies(self, *items):
        self.does(out=json.dumps({"memories": items}))

    @property
    def calls(self):
        log = self.folder / "calls.jsonl"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    @property
    def prompts(self):
        return [call["prompt"] for call in self.calls]


def learn(box, *items):
    """Have these items learned from one conversation, in which the user says each quotation. Gives their ids."""
    from support.past import transcript  # The judge runs this file with no packages.

    words = [each for said in items for each in (f"One more thing: {said['quote']}.", "Noted.")]
    transcript(box, "taught", *words, start=datetime.now(UTC) - timedelta(days=9))
    box.cli("learn")
    Judge(box).replies(*items)
    return [memory["id"] for memory in box.json("distill")["learned"]]


def main(folder):
    script, prompt = json.loads((folder / "script.json").read_text()), sys.stdin.buffer.read().decode()
    with (folder / "calls.jsonl").open("a") as log:
        log.write(json.dumps({"prompt": prompt, "files": os.listdir(), "pid": os.getpid()}) + "\n")
    if script.get("only_if", "") not in prompt:
        return print('{"memories": []}')
    time.sleep(script.get("sleep", 0))
    print(script.get("out", "") * script.get("times", 1))
    print(script.get("err", ""), file=sys.stderr)
    sys.exit(script.get("code", 0))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
