"""Set up and run, with only Python: `python dev.py demo`, `python dev.py docs` or `python dev.py test [PYTEST ARGS]`."""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
JOBS = {
    "demo": ["-m", "memory_server.demo"],
    "docs": ["tests/support/reference.py"],
    "test": ["-m", "pytest", "-q", "-n", "auto", "--maxprocesses=4"],
}


def set_up() -> None:
    wanted, installed = (ROOT / "pyproject.toml").read_bytes(), ENVIRONMENT / "installed.toml"
    if not (installed.exists() and installed.read_bytes() == wanted):
        print("Installing into .venv ...", file=sys.stderr)
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
        if subprocess.call([PYTHON, "-m", "pip", "install", "-q", "-e", ".[test]"], cwd=ROOT):
            sys.exit(
                "The install failed; pip gives the cause above. README.md lists the Pythons that have wheels."
            )
        installed.write_bytes(wanted)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("memory-server needs Python 3.11 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in JOBS:
        sys.exit(__doc__)
    set_up()
    sys.exit(subprocess.call([PYTHON, *JOBS[sys.argv[1]], *sys.argv[2:]], cwd=ROOT))
