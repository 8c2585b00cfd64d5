"""The files that a call changes, for the plain ways to do so."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from memory_server.guard.shell.parse import Call, printed

_REMOVERS = {"rm", "rmdir", "unlink", "shred"}
_COPIERS = {"cp", "mv", "ln", "rsync"}
_IN_PLACE = re.compile(r"-[nErsuzpl0w]{0,4}i.*|--in-place.*")
_SUBSTITUTION = re.compile(r"\bs([/|#,@])((?:(?!\1)[^\\]|\\.){0,500})\1((?:(?!\1)[^\\]|\\.){0,500})\1")
_MAX_SCRIPT_CHARS = 4000


@dataclass(frozen=True)
class Write:
    """A change to one file, by a tool or a command."""

    path: str
    added: str = ""
    #: The text that `added` takes the place of. None for all that the file holds.
    removed: str | None = ""
    #: If the path is a folder, everything in it goes.
    deletes: bool = False


def _operands(arguments: tuple[str, ...], valued: tuple[str, ...] = ()) -> list[str]:
    pairs = zip(("", *arguments), arguments, strict=False)
    return [word for before, word in pairs if word and not word.startswith("-") and before not in valued]


def writes(call: Call) -> Iterator[Write]:
    """Yield the changes that the call makes to files. Paths are relative to `call.folder`, and may be globs."""
    yield from (Write(path, printed(call)) for path in call.outputs)
    program, arguments = call.program, call.words[1:]
    if program == "git" and arguments[:1] in (("rm",), ("mv",)) and "--cached" not in arguments:
        program, arguments = arguments[0], arguments[1:]
    if program in _REMOVERS:
        yield from (Write(path, deletes=True) for path in _operands(arguments))
    elif program in ("tee", "touch", "truncate"):
        yield from (Write(path, call.fed) for path in _operands(arguments, ("-s", "-r", "-d", "-t")))
    elif program in _COPIERS and (paths := _operands(arguments, ("-t", "-m"))):
        target = arguments[arguments.index("-t") + 1] if "-t" in arguments[:-1] else paths.pop()
        yield Write(target)
        for source in paths:
            # Whether the target is a folder is not known here. A dot in its name says that it is not.
            if len(paths) > 1 or "." not in posixpath.basename(target).strip("."):
                yield Write(posixpath.join(target, posixpath.basename(source.rstrip("/"))))
            if program == "mv":
                yield Write(source, deletes=True)
    elif program in ("sed", "gsed", "perl") and any(map(_IN_PLACE.fullmatch, arguments)):
        scripted = ("-e", "-f", "--expression", "-pe", "-ne")
        paths = _operands(arguments, scripted)[0 if set(scripted) & set(arguments) else 1 :]
        changes = _SUBSTITUTION.findall(" ".join(arguments)[:_MAX_SCRIPT_CHARS])
        removed, added = (" ".join(change[n].replace("\\", "") for change in changes) for n in (1, 2))
        yield from (Write(path, added, removed) for path in paths)
    elif program == "dd":
        yield from (Write(word[3:]) for word in arguments if word.startswith("of="))
    elif program == "find" and ("-delete" in arguments or "rm" in arguments) and arguments[0][:1] != "-":
        yield Write(arguments[0])
