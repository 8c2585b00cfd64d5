import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

NOISY = r"""
import sys
for n in range(3000): print(f"\x1b[32mbuilding module {n}\x1b[0m\r{n}% |####|")
print("token=" + "abc123def456")
print("src/cart.c:9:4: error: unknown type name 'money_t'", file=sys.stderr)
print("  money_t total;")
for n in range(int(sys.argv[1])): print("cleaning up", n, "of the leftovers")
sys.exit(3)
"""


@pytest.mark.parametrize("after", [3000, pytest.param(400_000, marks=pytest.mark.full)])
def test_the_cause_is_kept_within_the_budget_with_the_log_and_the_fix(box, after):
    box.add(
        "The header is missing.", "--error", "error: unknown type name 'money_t'", "--fix", "Include money.h."
    )
    done = box.run("run", "--", sys.executable, "-u", "-c", NOISY, after, check=False)
    assert done.returncode == 3 and len(done.stdout.encode()) <= 4000 and "\x1b" not in done.stdout
    assert (
        "cart.c:9:4" in done.stdout and "money_t total;" in done.stdout and "Include money.h." in done.stdout
    )
    assert done.stdout.count("cleaning up") == 1 and "abc123def456" not in done.stdout
    log = Path(done.stdout.split("Full log: ")[1].splitlines()[0]).read_text()
    assert "building module 2999" in log and "abc123def456" not in log and len(log) < 5_500_000


@pytest.mark.full
def test_short_output_is_unchanged_and_a_broken_store_does_not_matter(box):
    (box.home / "memory.db").write_bytes(b"junk" * 999)
    data = b"\x1b[31mcaf\xe9 error\x1b[0m\r\nno newline"
    assert box.run("run", input=data, encoding=None).stdout == data
    assert "Full log" in box.run("run", input="line\n" * 5000).stdout
    assert box.run("run", "--", "no-such-program", check=False).returncode == 127


@pytest.mark.skipif(os.name == "nt", reason="POSIX signals")
def test_signals_pass_both_ways(box):
    child = "import os, signal, time; print('working', flush=True); os.kill(os.getppid(), signal.SIGTERM); time.sleep(60)"
    process = box.spawn(
        "run", "--", sys.executable, "-c", f"import time; time.sleep(0.5); {child}", stdout=subprocess.PIPE
    )
    assert process.communicate(timeout=50)[0] == b"working\n" and process.returncode == -signal.SIGTERM


def test_the_odd_line_and_the_end_of_a_long_one_are_kept(box):
    requests = "".join(f"GET /orders/{n} -> HTTP {500 if n == 77 else 200}\n" for n in range(400))
    shown = box.run("run", input="word " * 1500 + "TypeError: boom\n" + requests).stdout
    assert "/orders/77 -> HTTP 500" in shown and "TypeError: boom" in shown and "(+398 similar)" in shown


def names(count):
    """Words that differ in more than a number, as the names of tests and packages do."""
    return ["".join(chr(97 + n // 26**place % 26) for place in range(4)) for n in range(count)]


@pytest.mark.parametrize(
    ("routine", "cause"),
    [
        ("ok  \tshop/{}\t0.01s", "orders/a.go:12:9: undefined: mergeRows"),
        ("ok 7 - handles {}", "not ok 8 - handles refunds"),
        ("cc -c {0}.c -o {0}.o", "make: *** No rule to make target 'cart.h', needed by 'cart.o'.  Stop."),
        ("[INFO] copied {} to the bucket", "[INFO] quota used up, giving in"),
        ("{}.spec.js passed", "the worker went away"),
        ("=== RUN {0}\n--- PASS: {0} (0.00s)", "Zugriff verweigert"),
        ("test {}: rejects invalid input as expected", "Terminated"),
    ],
)
@pytest.mark.full
def test_a_line_unlike_its_neighbours_is_kept(box, routine, cause):
    lines = [routine.format(name) for name in names(400)]
    shown = box.run("run", input="\n".join([*lines[:150], cause, *lines[150:]])).stdout
    assert cause in shown and len(shown.encode()) <= 4000


@pytest.mark.full
def test_an_unusual_line_is_kept_from_the_middle_of_a_very_large_output(box):
    routine = "".join(f"ok  \tshop/{name}/{'sub/' * 150}\t0.01s\n" for name in names(300))
    cause = "orders/a.go:12:9: undefined: mergeRows\n"
    shown = box.run("run", input=routine * 8 + cause + routine * 25).stdout
    assert cause in shown
    assert "bytes left out" in Path(shown.split("Full log: ")[1].strip()).read_text()


def test_a_stray_byte_spoils_no_other_line(box):
    data = b"\x81\xff\n" + b"line\n" * 2000 + "✗ café\n".encode()
    assert "✗ café".encode() in box.run("run", input=data, encoding=None).stdout
