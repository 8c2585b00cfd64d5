import subprocess
import sys
import sysconfig

import pytest
from support.harness import REPOSITORY

pytestmark = pytest.mark.full


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_works_when_installed_away_from_the_checkout(new_box, source):
    box = new_box()
    target, wanted = box.folder / "site", f"git+{REPOSITORY.as_uri()}"
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "build", "-o", box.folder, REPOSITORY], check=True, capture_output=True
        )
        (wanted,) = box.folder.glob("*.whl")
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", target, wanted], check=True
    )

    def run(*arguments):
        # -S leaves out the editable install, so only the dependencies come from this environment.
        env = box.env | {"PYTHONPATH": f"{target}:{sysconfig.get_path('purelib')}"}
        command = [sys.executable, "-S", "-m", "memory_server", *arguments]
        return subprocess.run(
            command, env=env, cwd=box.project, check=True, capture_output=True, text=True
        ).stdout

    assert "Stored" in run("remember", "A fact.") and "A fact." in run("recall", "fact")
    assert "hooks.json" in run("install", "cursor")
