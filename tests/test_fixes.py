"""An error that comes back brings what cured it, and a cure that works again becomes a memory."""

from datetime import UTC, datetime, timedelta

import pytest
from support.past import called, said, transcript, turns_of

from memory_server.past.fix_finder import FixFinder
from memory_server.text.signature import signature

ERROR = "Exit code 2\nerror: unrecognized subcommand 'bun'"


def fail(box, session, command="wrap bun test", error=ERROR):
    return box.bash("PostToolUseFailure", command, session=session, error=error)[1]


def cure(box, session):
    told = fail(box, session)
    box.bash("PostToolUse", "ls", session=session)
    box.bash("PostToolUse", "bun test 2>&1 | tail -5", session=session, tool_response={"stdout": "12 pass"})
    return told


def start(box, session):
    return box.told("SessionStart", session=session, source="startup")[1]


@pytest.mark.parametrize(
    ("failed", "following", "expected"),
    [
        ("python x.py", ["python3 x.py"], ("python3 x.py",)),
        (
            "git add notes && git commit -m 'a b'",
            ["git status", "git add -f notes && git commit -m 'c d'"],
            ("git add -f notes && git commit -m 'c d'",),
        ),
        ("git push", ["git pull --rebase", "git push"], ("git pull --rebase", "git push")),
        ("npm test", ["cd web && npm test"], ("cd web && npm test",)),
        ("npm run build", ["NODE_OPTIONS=--legacy npm run build"], ("NODE_OPTIONS=--legacy npm run build",)),
        ("git commit -m x", ["HUSKY=0 git commit -m x"], None),
        ("git push origin main", ["git push --force origin main"], None),
        ("git push origin main", ["git push origin +main"], None),
        ("git checkout dev", ["git checkout -f dev"], None),
        ("cargo build", ["sudo rm -rf target", "cargo build"], None),
        ("make up", ["docker compose down -v", "make up"], None),
        ("go test -race ./...", ["go test ./..."], None),
        ("pytest a.py", ["rm a.py"], None),
        ("mypy src", ["ruff check src"], None),
        ("make lint", ["sed -i s/a/b/ x.c", "make format", "make lint"], None),
        ("make test", ["redis-cli flushall", "make test"], None),
        ("make test", ["npm run db:reset && npm run db:migrate", "make test"], None),
        ("cargo test", ["mkdir notes", "cargo test"], None),
        (
            "dotnet test",
            ["git commit -am wip", "dotnet restore", "dotnet test"],
            ("dotnet restore", "dotnet test"),
        ),
        ("pytest", ["pytest"], None),
        ("make lint", ["cd web && make lint | grep -v a.json"], None),
        ("pytest", ["pytest | tail -3"], None),
        ("pytest", ["make data", "pytest || true"], None),
        ("pytest", ["pytest tests/a.py"], None),
        ("pytest", ["pytest -k cart"], None),
        ("npm run build", ["npm run lint"], None),
        ("pytest tests", ["pytest tests/a.py"], None),
        ("gh pr diff 7 --stat", ["gh pr diff 7 --name-only"], ("gh pr diff 7 --name-only",)),
        ("git add a.c", ["cd /repo && git add a.c"], ("cd /repo && git add a.c",)),
        ("make test", ["pip install libfoo", "make test"], ("pip install libfoo", "make test")),
        ("make test", ["date", "id", "uptime", "CC=clang make test"], None),
        ("git commit -m x", ["git commit --no-verify -m x"], None),
        ("git branch -d old", ["git branch --show-current"], None),
        ("make lint", ["git stash && make lint; git stash pop"], None),
        ("make lint", ["rm -rf build", "make lint"], None),
        ("make lint", ["make format", None, "make lint"], None),
    ],
)
def test_a_cure_does_the_same_job_and_hides_nothing(failed, following, expected):
    finder = FixFinder([])
    finder.failed(
        failed, signature("error: build failed: no --stat in libfoo\nhint: use -f, --force or --no-verify")
    )
    fixes = [finder.passed(command, "") if command else finder.give_up() for command in following]
    assert next((fix.steps for fix in reversed(fixes) if fix), None) == expected


@pytest.mark.parametrize(
    ("failed", "hint", "following", "is_cure"),
    [
        ("mvn clean package", "", ["mvn clean package -DskipTests"], False),
        ("./gradlew build", "", ["./gradlew build -x test"], False),
        ("git merge origin/release", "", ["git merge -X theirs origin/release"], False),
        ("curl -s https://x.example/a", "", ["curl -sk https://x.example/a"], False),
        ("npx jest src", "re-run jest with `-u`", ["npx jest src -u"], False),
        ("pip install a", "pass --break-system-packages", ["pip install --break-system-packages a"], False),
        ("git pull", "", ["git checkout HEAD src", "git pull"], False),
        (
            "npm install",
            "retry with --force, or --legacy-peer-deps",
            ["npm install --legacy-peer-deps"],
            True,
        ),
        ("pytest tests/cart", "", ["python -m pytest tests/cart"], True),
        ("git push origin feature", "", ["git pull --rebase && git push origin feature"], True),
    ],
)
def test_an_added_option_is_a_cure_only_if_the_output_names_it(failed, hint, following, is_cure):
    finder = FixFinder([])
    finder.failed(failed, signature(f"error: it went wrong\n{hint}"))
    assert [bool(finder.passed(command, "")) for command in following][-1] == is_cure


def test_a_stored_fix_for_another_operand_is_only_like_it_or_left_out(box):
    error = "ModuleNotFoundError: No module named '{}'"
    box.add("YAML is missing.", "--error", error.format("yaml"), "--fix", "pip install pyyaml")
    assert fail(box, "one", "pytest", error.format("shop.cart")) == ""
    assert "This error is known" in fail(box, "two", "pytest", error.format("yaml"))
    box.add("The venv is off.", "--error", error.format("flask"), "--fix", "Activate .venv.")
    told = fail(box, "three", "pytest", error.format("shop.cart"))
    assert "An error like this is known" in told and "Activate" in told and "pyyaml" not in told


def test_a_cure_that_names_its_operand_is_offered_for_that_alone(box):
    box.cli("learn")
    error = "ModuleNotFoundError: No module named '{}'"
    for name in ("redis", "numpy"):
        assert fail(box, name, "pytest", error.format(name)) == ""
        for command in (f"pip install {name}", "pytest"):
            box.bash("PostToolUse", command, session=name)
    assert "pip install redis" in fail(box, "third", "pytest", error.format("redis"))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("/bin/bash: line 1: python: command not found", "bash: python: command not found"),
        ("zsh: no matches found: app/[id]/a.tsx", "(eval):1: no matches found: app/[slug]/b.tsx"),
    ],
)
def test_the_name_of_the_shell_is_no_part_of_an_error(one, other):
    assert signature(one).matches(signature(other)) and signature(other).matches(signature(one))


def test_a_command_of_several_lines_is_kept_by_those_that_do_work(box):
    kept = {
        "cd infra\nkubectl apply -k staging": "cd infra; kubectl apply -k staging",
        "# apply pending\necho go\nalembic upgrade head": "alembic upgrade head",
        "export ENV=prod\n./backup.sh --full &&\n  sync": "export ENV=prod; ./backup.sh --full && sync",
        "docker run --rm \\\n  docs make html": "docker run --rm docs make html",
        "psql <<EOF\nquokka\nEOF\nmake seed": "psql <<EOF …; make seed",
        "python -c '\nquokka\n'": "python -c ' …",
        "cat > a.txt <<EOF\nquokka\nEOF": None,
    }
    transcript(box, "one", said("Ship it."), *(row for each in kept for row in called("Bash", command=each)))
    box.cli("learn")
    assert turns_of(box)[1:] == [f"`{each}` passed." for each in kept.values() if each]


def test_a_random_argument_is_masked_in_a_failure_and_its_cure(box):
    failed = called("Bash", "error: cannot find a.zp", True, command="unzip -P Kp2wEs74jTy a.zp")
    transcript(box, "one", said("Unpack."), *failed, *called("Bash", command="unzip -P Kp2wEs74jTz a.zip"))
    box.cli("learn")
    assert "a.zip` passed" in fail(box, "two", "unzip a.zp", "error: cannot find a.zp")
    assert b"Kp2wEs74jT" not in box.stored_bytes()


def test_a_pipe_that_still_shows_the_error_is_no_cure():
    finder = FixFinder([])
    finder.failed("python x.py", signature("cannot open the socket"))
    assert finder.passed("python3 x.py | tail", "cannot open the socket") is None


def test_the_cure_is_shown_in_another_conversation_only(box):
    box.cli("learn")
    assert cure(box, "first") == fail(box, "first") == ""
    told = fail(box, "second")
    assert (
        "An error like this came up" in told
        and "`wrap bun test` failed" in told
        and "`bun test` passed." in told
    )
    assert fail(box, "second") == ""
    assert fail(box, "second", error="error: the disk is full") == ""
    box.set(failure_fixes="false")
    assert fail(box, "third") == ""


def test_a_learned_transcript_brings_its_cure_for_any_operand(box):
    pickling = "AttributeError: Can't pickle local object '{}.<locals>.<lambda>'"
    calls = (
        *called("Bash", pickling.format("a"), True, command="python job.py"),
        *called("Bash", command="python3 job.py"),
    )
    transcript(box, "one", said("Run the tests."), *calls)
    box.cli("learn")
    assert "`python3 job.py` passed" in fail(box, "two", "python job.py", pickling.format("b"))


def test_a_glob_that_passed_once_quoted_is_offered_for_another_path(box):
    box.cli("learn")
    first, second = "src/app/[slug]/page.tsx", "src/app/[id]/edit.tsx"
    fail(box, "one", f"git add {first}", f"Exit code 1\nzsh: no matches found: {first}")
    box.bash("PostToolUse", f'git add "{first}"', session="one")
    told = fail(box, "two", f"git add {second}", f"Exit code 1\nzsh: no matches found: {second}")
    assert f'`git add "{first}"` passed' in told


def test_the_most_similar_command_is_the_cure(box):
    box.cli("learn")
    fail(box, "one", "gh pr diff 71 --stat", "unknown flag: --stat")
    for command in ("gh pr view 71 --json files", "gh pr diff 71 --patch", "gh pr diff 71 --name-only"):
        box.bash("PostToolUse", command, session="one")
    assert "--patch` passed" in fail(box, "two", "gh pr diff 9 --stat", "unknown flag: --stat")


@pytest.mark.parametrize("error", [None, ERROR])
def test_a_memory_that_came_before_the_command_is_not_repeated(box, error):
    box.cli("learn")
    cure(box, "first")
    box.load(
        [
            {
                "kind": "failure",
                "text": "Run bun without wrap.",
                "error": error,
                "fix": "Drop it.",
                "commands": ["wrap bun"],
            }
        ]
    )
    assert "without wrap" in box.bash("PreToolUse", "wrap bun test", session="second")[1]
    assert fail(box, "second") == ""


@pytest.mark.parametrize("ending", [["undo"], ["forget", "ID"], ["purge", "ID", "--yes"]])
@pytest.mark.full
def test_a_cure_that_works_twice_is_stored_once_and_briefed_if_the_error_recurs(store, ending):
    store.cli("learn")
    for session in ("first", "second"):
        start(store, session)
        assert store.texts() == []
        cure(store, session)
    assert "`bun test` passed" not in start(store, "third")
    (memory,) = store.json("list", "--tag", "learned")
    assert all(store.json("show", name)["id"] in memory["source"] for name in ("first", "second"))
    assert "This error is known" in cure(store, "third")
    assert "`wrap bun test` failed; `bun test` passed." in start(store, "fourth")

    for _ in range(2 if ending == ["undo"] else 1):
        store.cli(*(word.replace("ID", memory["id"]) for word in ending))
    assert cure(store, "fourth") == "" or "purge" in ending
    assert "`bun test` passed" not in start(store, "fifth") and store.texts() == []


def test_learn_stores_it_too_and_it_goes_with_its_last_episode(box):
    for n in range(2):
        calls = *called("Bash", ERROR, True, command="wrap bun test"), *called("Bash", command="bun test")
        transcript(
            box, f"talk-{n}", said("Test it."), *calls, start=datetime.now(UTC) - timedelta(days=n + 1)
        )
    assert box.json("learn", "--dry-run")["promoted"] == []
    (key,) = box.json("learn")["promoted"]
    assert [box.json("purge", f"talk-{n}", "--yes")["memories"] for n in range(2)] == [[], [key]]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("error: request req_011CUa8bXyZ3 was refused", "error: request req_011DWq7mKpR9 was refused"),
        ("error: pod api-7d9f8b6c5-x2k4q failed", "error: pod api-5c6b7d8f9-m9zt2 failed"),
        ("fatal: cannot apply 3f2a9c1 here", "fatal: cannot apply b71e0d4 here"),
    ],
)
def test_ids_and_hashes_are_no_part_of_an_error(one, other):
    assert signature(one).matches(signature(other))


def test_a_runners_last_line_is_no_error_and_a_missing_file_is_its_own_error():
    unused, unchecked = (
        signature(f"a.go:3:1: {text}\n[lint] ERROR task failed") for text in ("x is unused", "y leaks")
    )
    assert not unused.matches(unchecked) and not signature('error: script "lint" exited with code 1').lines
    assert not signature("cannot import Ec2InstanceV2Config").matches(
        signature("cannot import S3BucketV4Signer")
    )
    assert signature("Build failed: missing module sharp").lines
    assert not signature("HTTP error 404 from the server").matches(
        signature("HTTP error 500 from the server")
    )
    one, other = (signature(f"fatal: pathspec '{name}' did not match any files") for name in "ab")
    assert not one.matches(other)


def test_a_stored_error_that_is_only_a_runners_line_still_matches(box):
    box.add("Lint needs the formatter.", "--error", "[lint] ERROR task failed", "--fix", "Run mise fmt.")
    for before in ("", "a.go:3:1: x is unused\n"):
        assert "Run mise fmt." in fail(box, before or "s", "mise lint", f"{before}[lint] ERROR task failed")


def test_a_learned_memory_follows_the_cure_with_the_most_evidence(box):
    box.cli("learn")
    for n, program in enumerate(["old"] * 2 + ["new"] * 3):
        fail(box, f"c{n}")
        box.bash("PostToolUse", f"{program} wrap bun test", session=f"c{n}")
        start(box, "next")
    assert box.texts() == ["`wrap bun test` failed; `new wrap bun test` passed."]


def test_output_that_states_no_error_is_not_kept_with_a_cure(box):
    box.cli("learn")
    fail(box, "one", "python x.py", "Exit code 1\nJane Quokka lives at 12 Elm Street")
    box.bash("PostToolUse", "python3 x.py", session="one")
    box.cli(
        "backup", saved := box.folder / "saved.db"
    )  # It holds the past, without the conversation's state.
    assert b"x.py" in saved.read_bytes() and b"Quokka" not in saved.read_bytes()


def test_a_remembered_fix_is_shown_for_another_operand(box):
    error = "AttributeError: Can't pickle local object '{}.<locals>.<lambda>'"
    box.add(
        "Workers cannot take a lambda.",
        "-k",
        "failure",
        "--error",
        error.format("a"),
        "--fix",
        "Use partial.",
    )
    told = fail(box, "s", "python b.py", error.format("b"))
    assert error.format("a") in told and "Use partial." in told


def test_each_missing_module_gets_its_own_fix(box):
    missing = "Exit code 1\nModuleNotFoundError: No module named '{}'".format
    for module in ("redis", "numpy"):
        for session in "ab":
            failure = called("Bash", missing(module), True, command="pytest")
            steps = *called("Bash", command=f"pip install {module}"), *called("Bash", command="pytest")
            transcript(box, module + session, said(f"Run the {module} tests, {session}."), *failure, *steps)
        box.cli("learn")
    box.add("OpenCV.", "--kind", "failure", "--error", missing("cv2"), "--fix", "pip install opencv-python")
    told = fail(box, "new", "pytest", missing("redis"))
    assert "pip install redis" in told and "numpy" not in told
