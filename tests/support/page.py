"""The local page, started as a user starts it."""

import subprocess
from contextlib import contextmanager


@contextmanager
def page_of(box, *options):
    process = box.spawn("ui", *options, stdout=subprocess.PIPE, text=True)
    try:
        yield process.stdout.readline().strip()
    finally:
        process.terminate()
        process.wait()
