"""The pipes to the client, and what must be put right on them before the SDK reads it."""

import asyncio
import json
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import anyio
from mcp.os.win32.utilities import rebind_std_handle_to_fd
from mcp.server.lowlevel import Server
from mcp_types import JSONRPCRequest

from memory_server.text.json_text import as_object, read_object, without_lone_surrogates

T = TypeVar("T")
#: A longer call holds more text than the model starts on ahead.
_PEEKED_CHARS = 20_000
_threads = ThreadPoolExecutor(40)


async def on_thread(work: Callable[[], T]) -> T:
    """Run the work on a thread, which a cancellation leaves behind. It skips anyio's limiter and checkpoints."""
    return await asyncio.get_running_loop().run_in_executor(_threads, work)


class Requests(anyio.AsyncFile[str]):
    """The real stdin. Descriptor 0 then leads nowhere, so that no child process can read the protocol.

    The SDK's parser refuses a whole request for one lone surrogate, so those are replaced here.
    It also refuses a root that is a bare path, as Cursor sends them, so those become URIs.
    """

    def __init__(self, on_call: Callable[[str, Mapping[str, Any]], None] = lambda tool, given: None) -> None:
        """`on_call` hears of a tool's call with its arguments at once, before the SDK does. It must not wait."""
        super().__init__(os.fdopen(os.dup(0), encoding="utf-8", errors="replace"))
        self._on_call = on_call
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        rebind_std_handle_to_fd(0)

    async def readline(self) -> str:
        return await on_thread(self._next_line)

    def _next_line(self) -> str:
        line = without_lone_surrogates(self.wrapped.readline())
        if '"tools/call"' in line and len(line) <= _PEEKED_CHARS:
            params = as_object((read_object(line) or {}).get("params"))
            self._on_call(str(params.get("name")), as_object(params.get("arguments")))
        return _with_root_uris(line) if '"roots"' in line and '"uri"' in line else line


class Wire(anyio.AsyncFile[str]):
    """The real stdout. Descriptor 1 then leads to stderr, so that no library can write into the protocol.

    A reply is written at once. The SDK's own stream would pass it to a thread twice, a tenth of a recall.
    """

    def __init__(self, on_sent: Callable[[], None] = lambda: None) -> None:
        super().__init__(os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace", newline="\n"))
        os.dup2(2, 1)
        self._on_sent = on_sent

    async def write(self, text: Any) -> int:
        return self.wrapped.write(text)

    async def flush(self) -> None:
        self.wrapped.flush()
        self._on_sent()


def _with_root_uris(line: str) -> str:
    """The line; or if it is the answer to roots/list, the same with each path as a URI, and only file URIs left."""
    message = read_object(line) or {}
    result = as_object(message.get("result"))
    if not isinstance(result.get("roots"), list):
        return line
    named = (str(as_object(root).get("uri")) for root in result["roots"])
    uris = (Path(uri).as_uri() if Path(uri).is_absolute() else uri for uri in named)
    result["roots"] = [{"uri": uri} for uri in uris if uri.startswith("file:")]
    return json.dumps(message) + "\n"


async def run_connection(server: Server[Any], incoming: Any, outgoing: Any) -> None:
    """Serve until the client leaves.

    The SDK lets the first request fix the protocol's revision. But a client that tires of waiting for the answer to
    `server/discover` sends `initialize` on the same pipe, so that request gets a connection of its own.
    """
    async for first in incoming:
        message = getattr(first, "message", None)
        if not (isinstance(message, JSONRPCRequest) and message.method == "server/discover"):
            await server.run(_Prefixed(first, incoming), outgoing, server.create_initialization_options())
            return
        ask, requests = anyio.create_memory_object_stream[Any](1)
        replies, answers = anyio.create_memory_object_stream[Any](1)
        async with anyio.create_task_group() as tasks, ask, answers:
            tasks.start_soon(server.run, requests, replies, server.create_initialization_options())
            await ask.send(first)
            await outgoing.send(await answers.receive())


class _Prefixed:
    """A stream that gives one more message first."""

    def __init__(self, first: Any, rest: Any) -> None:
        self._first, self._rest = [first], rest

    async def receive(self) -> Any:
        return self._first.pop() if self._first else await self._rest.receive()

    async def __anext__(self) -> Any:
        return self._first.pop() if self._first else await anext(self._rest)

    def __aiter__(self) -> "_Prefixed":
        return self

    async def aclose(self) -> None:
        await self._rest.aclose()

    async def __aenter__(self) -> "_Prefixed":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
