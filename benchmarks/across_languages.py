"""Whether a question in one language finds a decision that was written in another, for each of some models.

languages.jsonl has six decisions in each of eight languages, each with a related question and its English form.
All 48 are stored in one project, and `recall` is asked for them.

"No memories match" counts as a miss.
"""

import argparse
import os
import time
from pathlib import Path
from unittest.mock import patch

from support.harness import machine, print_table, read_lines, sandbox

from memory_server import open_memories

MODELS = (
    "default",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "ibm-granite/granite-embedding-97m-multilingual-r2",
)


def measure(model):
    languages = read_lines(Path(__file__).with_name("languages.jsonl"))
    talks = [talk for each in languages for talk in each["conversations"]]
    foreign = [talk for talk in talks if talk["english"] != talk["related"]]
    settings = {} if model == "default" else {"backend": "sentence-transformers", "model": model}
    with (
        sandbox(**settings) as box,
        patch.dict(os.environ, box.env, clear=True),
        open_memories(box.project) as store,
    ):
        for talk in talks:
            store.remember(talk["memory"])
        cells, started = [], time.monotonic()
        for asked, wording in ((foreign, "english"), (talks, "related")):
            found = [
                (talk["memory"], [hit.memory.text for hit in store.recall(talk[wording])]) for talk in asked
            ]
            cells += [sum(text in texts[:most] for text, texts in found) for most in (1, 5)]
        return model, *cells, round(1000 * (time.monotonic() - started) / len(foreign + talks))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=MODELS, help="for sentence-transformers, or `default`")
    print(machine())
    headers = (
        "Model",
        "In English, of 42: first",
        "In five",
        "In its own language, of 48: first",
        "In five",
        "ms",
    )
    print_table(headers, map(measure, parser.parse_args().models))
