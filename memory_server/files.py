"""Reading and writing files: the user's, our private ones, and those that ship with the package."""

import codecs
import os
import shutil
import tempfile
from pathlib import Path
from typing import TextIO

from memory_server.errors import BadFile

_BOMS = ((codecs.BOM_UTF8, "utf-8-sig"), (codecs.BOM_UTF16_LE, "utf-16"), (codecs.BOM_UTF16_BE, "utf-16"))


def _windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("windows-1252", _windows_1252)


def encoding_of(head: bytes) -> tuple[str, str]:
    """Codec and error handler: UTF-16 by its mark, else UTF-8, whose invalid bytes read as Windows-1252."""
    name = next((name for bom, name in _BOMS if head.startswith(bom)), "utf-8")
    return name, "replace" if name == "utf-16" else "windows-1252"


def decode(data: bytes) -> str:
    return data.decode(*encoding_of(data))


def open_text(path: Path, limit: int | None = None) -> TextIO:
    """Open a user's text file however it was saved, with newlines as \\n."""
    try:
        if limit is not None and (found := path.stat().st_size) > limit:
            raise BadFile(path, f"{found:,} bytes is over the limit of {limit:,}. Split the file.")
        with path.open("rb") as raw:
            encoding, errors = encoding_of(raw.read(4))
        return path.open(encoding=encoding, errors=errors)
    except OSError as error:
        raise BadFile(path, f"{error.strerror}. Check the path and its permissions.") from error


def read_text(path: Path, limit: int) -> str:
    with open_text(path, limit) as stream:
        return stream.read()


def replace_file(path: Path, data: bytes, *, private: bool = False) -> None:
    """Write all or nothing, through a symlink, keeping the file's permissions."""
    target = path.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        handle, temporary = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
        try:
            with os.fdopen(handle, "wb") as stream:
                stream.write(data)
            if target.exists():
                shutil.copymode(target, temporary)
            elif not private:
                os.chmod(temporary, 0o644)
            os.replace(temporary, target)
        finally:
            Path(temporary).unlink(missing_ok=True)
    except OSError as error:
        raise BadFile(path, f"cannot be written ({error.strerror}). Check permissions and space.") from error


def private_folder(path: Path) -> Path:
    if not path.parent.is_dir():
        private_folder(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)
    return path


def private_file(path: Path) -> Path:
    """Create the file, empty and owner-only, unless it exists."""
    private_folder(path.parent)
    # Closing any handle on a database drops this process's locks on it, so an existing one is not opened.
    if not path.exists():
        path.touch(mode=0o600)
    return path


def shipped(name: str) -> Path:
    """A top-level folder of the project: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name
