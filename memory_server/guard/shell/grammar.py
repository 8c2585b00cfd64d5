"""Parsing with tree-sitter, in bounded time."""

import math
import time
from functools import cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

from tree_sitter import Language, Node, Parser

#: The parser gets a fixed time and more for each byte. The time is checked after each chunk that it reads.
_PARSE_SECONDS, _PARSE_SECONDS_PER_BYTE, _CHUNK_BYTES = 0.02, 1e-5, 512


@cache
def _language(package: str) -> Language:
    # A grammar's package imports importlib.resources, which takes a tenth of a hook's time. Its compiled
    # module does not, so that is loaded by itself if it lies where it usually does.
    outer = PathFinder.find_spec(package)
    inner = outer and PathFinder.find_spec(f"{package}._binding", outer.submodule_search_locations)
    if not (inner and inner.loader):
        return Language(import_module(package).language())
    module = module_from_spec(inner)
    inner.loader.exec_module(module)
    return Language(module.language())


def tree(package: str, source: bytes) -> tuple[Node, bool]:
    """The syntax tree by the package's grammar, and whether time ran out before the end of the source.

    The parser's recovery from errors is quadratic, so text that keeps it busy too long ends there.
    """
    parser, cut = Parser(_language(package)), False
    deadline = time.thread_time() + _PARSE_SECONDS + len(source) * _PARSE_SECONDS_PER_BYTE

    def read(offset: int, _: object) -> bytes:
        nonlocal cut
        if time.thread_time() < deadline:
            return source[offset : offset + _CHUNK_BYTES]
        cut = cut or offset < len(source)
        return b""

    root = parser.parse(read).root_node
    deadline = math.inf  # Nodes get their text through the same function.
    return root, cut
