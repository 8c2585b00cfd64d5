"""A command line as the programs that it starts."""

import math
import posixpath
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

MAX_COMMAND = 200_000
_MAX_NESTING = 4
_MAX_PIPES = 300
_MAX_WRAPPERS = 8
_SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "fish", "su", "pwsh", "powershell"}
# Programs that run the rest of their arguments, each with its options that take a value.
_WRAPPERS = {
    "sudo": "-u -g -h -p -C -D -R -T -U --user --group",
    "doas": "-u",
    "env": "-u -C --unset --chdir",
    "nice": "-n",
    "ionice": "-c -n",
    "timeout": "-s -k --signal --kill-after",
    "xargs": "-I -n -P -L -d -a -s -E",
    "watch": "-n",
    "npx": "-p --package",
    "exec": "-a",
    "time": "-f -o",
} | dict.fromkeys(
    ("command", "builtin", "nohup", "setsid", "stdbuf", "bunx", "uvx", "corepack", "busybox"), ""
)
_RUNNERS = {(tool, "run") for tool in ("uv", "poetry", "pipenv", "pdm", "hatch", "pipx")}
_RUNNERS |= {(tool, verb) for tool in ("npm", "pnpm", "yarn", "bundle") for verb in ("exec", "dlx")}
_PIPED = re.compile(rb"(?<!\|)\|\s*$")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
#: The parser gets a fixed time and more for each byte. The time is checked after each chunk that it reads.
_PARSE_SECONDS, _PARSE_SECONDS_PER_BYTE, _CHUNK_BYTES = 0.02, 1e-5, 512
_MAX_EXPANSION_CHARS = 1000
_MAX_FOLDER_CHARS = 2000
#: How far before a command the pipe that feeds it is looked for.
_PIPE_LOOKBACK_BYTES = 40


@dataclass(frozen=True)
class Call:
    """One program with its arguments, or with none a bare redirection."""

    words: tuple[str, ...]
    #: Where earlier `cd`s have led, relative to where the command starts.
    folder: str = "."
    #: Files that its output is redirected to.
    outputs: tuple[str, ...] = ()
    #: Text that it is fed, where the command spells it out.
    fed: str = ""
    #: It is run by another call of the same list, such as sudo.
    wrapped: bool = False
    #: It stands for the part of a command that lay beyond a limit of size, nesting or time.
    unread: bool = False

    @property
    def program(self) -> str:
        """The program's name, without its folder or `.exe`."""
        return self.words[0].replace("\\", "/").rpartition("/")[2].removesuffix(".exe") if self.words else ""

    @property
    def family(self) -> str:
        """The program's name without a version: python3.12 is python, and prisma@latest is prisma."""
        return re.sub(r"^(python|pip)[\d.]+$", r"\1", self.program.partition("@")[0])


@dataclass
class _Shell:
    source: bytes
    folder: str
    #: Where `cd -` and `popd` lead.
    earlier: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)


@cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


def _tree(source: bytes) -> Node:
    """The parser's recovery from errors is quadratic. Text that keeps it busy so long ends there: no shell
    would run it either."""
    deadline = time.thread_time() + _PARSE_SECONDS + len(source) * _PARSE_SECONDS_PER_BYTE

    def read(offset: int, _: object) -> bytes:
        return source[offset : offset + _CHUNK_BYTES] if time.thread_time() < deadline else b""

    root = Parser(_language()).parse(read).root_node
    deadline = math.inf  # Nodes get their text through the same function.
    return root


def _source(node: Node) -> str:
    return (node.text or b"").decode("utf-8", "replace")


def _literal(node: Node) -> str:
    """A word without its quoting. Expansions stay as written, since their values are unknown."""
    text = _source(node)
    if node.type in ("concatenation", "command_name"):
        return "".join(map(_literal, node.children))
    if node.type == "raw_string":
        return text[1:-1]
    if node.type == "ansi_c_string":
        return text[2:-1].replace("\\n", "\n")
    if node.type == "string":
        return re.sub(r'\\([$`"\\])', r"\1", text[1:-1])
    return re.sub(r"\\(.)", r"\1", text) if node.type == "word" else text[:_MAX_EXPANSION_CHARS]


def _redirections(nodes: list[Node]) -> Call:
    """The grammar files arguments that follow a redirection under it, so those come back as words."""
    words: list[str] = []
    outputs, fed = [], ""
    for node in nodes:
        if node.type == "file_redirect":
            target, *rest = list(map(_literal, node.children_by_field_name("destination"))) or [""]
            words += rest
            operator = next((child.type for child in node.children if not child.is_named), "")
            if ">" in operator and target and not (operator == ">&" and target.isdigit()):
                outputs.append(target)
        elif node.type == "herestring_redirect":
            fed += _literal(node.children[-1])
        elif node.type == "heredoc_redirect":
            nodes += [child for child in node.children if child.type == "file_redirect"]
            words += map(_literal, node.children_by_field_name("argument"))
            fed += "".join(_source(child) for child in node.children if child.type == "heredoc_body")
    return Call(tuple(words), outputs=tuple(outputs), fed=fed)


def calls(command: str, folder: str = ".", _nesting: int = 0) -> list[Call]:
    """Every call in order, with those inside substitutions, wrappers and `bash -c`."""
    source = command[:MAX_COMMAND].replace("\\\n", "").encode("utf-8", "replace")
    # An unfinished pipeline of thousands takes the grammar quadratic time. As a list it runs the same programs.
    *first, rest = source.split(b"|", _MAX_PIPES)
    source = b"|".join([*first, re.sub(rb"(?<!\|)\|(?!\|)", b";", rest)])
    shell = _Shell(source, folder)
    # Each item is a node with the redirections around it, or the folder to go back to after a subshell.
    stack: list[tuple[Node, Call] | str] = [(_tree(source), Call(()))]
    while stack:
        if isinstance(item := stack.pop(), str):
            shell.folder = item
            continue
        node, around = item
        children, heir = node.named_children, None
        if node.type in ("subshell", "command_substitution"):
            stack.append(shell.folder)
        if node.type == "redirected_statement":
            heir, around = node.child_by_field_name("body"), _redirections(list(children))
        elif node.type in ("list", "pipeline") and children:
            heir = children[-1]
        elif node.type == "command":
            _command(shell, node, around, _nesting)
            around = Call(())
        if heir is None and around.outputs:
            shell.calls.append(replace(around, words=(), folder=shell.folder))
        stack += [(child, around if child == heir else Call(())) for child in reversed(children)]
    return shell.calls


def _command(shell: _Shell, node: Node, around: Call, nesting: int) -> None:
    own = _redirections(list(node.named_children))
    spelt = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
    words = (*map(_literal, spelt), *own.words, *around.words)
    call = Call(words, shell.folder, own.outputs + around.outputs, own.fed + around.fed)
    if (
        not call.fed
        and shell.calls
        and _PIPED.search(shell.source[max(node.start_byte - _PIPE_LOOKBACK_BYTES, 0) : node.start_byte])
    ):
        call = replace(call, fed=printed(shell.calls[-1]))
    elif (
        not call.fed and shell.calls and call.family in (*_SHELLS, "tee") and shell.calls[-1].program == "cat"
    ):
        call = replace(call, fed=shell.calls[-1].fed)
    if call.program in ("cd", "pushd", "popd") and len(shell.folder) < _MAX_FOLDER_CHARS:
        _move(shell, call)
    waiting = [call]
    for _ in range(_MAX_WRAPPERS):
        shell.calls += waiting
        for script in (_script(outer) for outer in waiting if nesting < _MAX_NESTING):
            if script:
                shell.calls += [replace(c, wrapped=True) for c in calls(script, call.folder, nesting + 1)]
        waiting = [
            replace(outer, words=w, outputs=(), wrapped=True) for outer in waiting for w in _inner(outer) if w
        ]


def _move(shell: _Shell, call: Call) -> None:
    target = next((word for word in call.words[1:] if word == "-" or not word.startswith("-")), "~")
    if call.program == "popd" or target == "-":
        shell.folder = shell.earlier.pop() if shell.earlier else "."
        return
    shell.earlier.append(shell.folder)
    if target.startswith(("$", "`")):
        # Unknown, but most often the project's root.
        shell.folder = "~" + target[5:] if target.startswith("$HOME") else "."
    else:
        shell.folder = target if target.startswith("~") else posixpath.join(shell.folder, target)


def printed(call: Call) -> str:
    """What the call writes out, where the command spells that out."""
    return " ".join(call.words[1:]) if call.program in ("echo", "printf") else call.fed


def _script(call: Call) -> str:
    if call.program == "eval":
        return " ".join(call.words[1:])
    if call.program not in _SHELLS:
        return ""
    for flag, script in zip(call.words[1:], call.words[2:], strict=False):
        if re.fullmatch(r"-[a-z]{0,4}c[a-z]{0,4}|-Command", flag):
            return script
    return call.fed if all(word.startswith("-") for word in call.words[1:]) else ""


def _inner(call: Call) -> Iterator[tuple[str, ...]]:
    words = call.words
    if call.program == "find":
        start = 0
        for n, word in enumerate((*words, ";")):
            if word in ("-exec", "-execdir", "-ok") and not start:
                start = n + 1
            elif word in (";", "+") and start:
                yield words[start:n]
                start = 0
        return
    if call.family in ("python", "py") and "-m" in words[1:4]:
        yield words[words.index("-m") + 1 :]
    elif call.program in ("pnpm", "yarn") and len(words) > 2 and (call.program, words[1]) not in _RUNNERS:
        yield words[1:]  # They run a package's program by its bare name.
    runner = (call.family, *words[1:2]) in _RUNNERS
    if not (runner or call.program in _WRAPPERS) or words[:2] in (("command", "-v"), ("command", "-V")):
        return
    valued = _WRAPPERS.get(call.program, "--with --python --project --filter").split()
    n = 2 if runner else 1
    while n < len(words) and (words[n].startswith("-") or _ASSIGNMENT.match(words[n])):
        n += 2 if words[n] in valued else 1
    yield words[n + (call.program == "timeout") :]
