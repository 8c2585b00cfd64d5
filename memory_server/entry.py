"""The `memserver` command."""

import sys


def main() -> None:
    # A hook never reaches the argument parser: that is slow to import, and exits with 2, which blocks.
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"} & set(sys.argv):
        from memory_server.hooks.client import main as run
    else:
        from memory_server.cli.main import run

    run()
