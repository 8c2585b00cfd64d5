"""`memserver hook`: hand the event to the engine, and print its answer.

This is the start-up cost of every tool call. So the guard and the fault log are imported only when they are needed.
"""

import json
import os
import sys
import threading
import time
from contextlib import suppress

from memory_server.engine import link, protocol
from memory_server.errors import MemoryServerError
from memory_server.system.home import RECEIPTS_FOLDER, home_folder

_MAX_EVENT_BYTES = 32_000_000
#: We give up after so long a wait with no sign of work. It outlasts the wait in operations/hooks/timeouts.py.
_STALL_SECONDS = 1.6
#: And after so long in any case, since clients end a hook after five seconds.
_LAST_SECONDS = 4.2
_CHECK_SECONDS = 0.1
_ENDED = "the engine ended before it answered"


class Hook:
    """One run of the command. Whichever of its two threads finishes first prints the answer."""

    def __init__(self, client: str) -> None:
        self._folder, self._client = link.working_folder(), client
        self._home, self._stdout = home_folder(), link.take_stdout()
        self._event = b""
        #: The name of a file that describes the answer until it is printed. See system/receipts.py.
        self._receipt = f"{os.getpid()}-{os.urandom(4).hex()}"
        self._leaving = threading.Lock()
        #: Since when we have heard nothing. None while this process, or an engine that is starting, is at work.
        self._silent_since: float | None = time.monotonic()

    def run(self) -> None:
        """Answer the event on stdin. Always exits 0: any other way out could block the user's prompt or tool call."""
        try:
            threading.Thread(target=self._watch, daemon=True).start()
            self._event = sys.stdin.buffer.read(_MAX_EVENT_BYTES + 1)
            if len(self._event) > _MAX_EVENT_BYTES:
                raise MemoryServerError(f"the event is over {_MAX_EVENT_BYTES:,} bytes")
            for _ in range(2):  # An engine may be killed, or leave, just as we come.
                self._ask()
            raise MemoryServerError(_ENDED)
        except BaseException as error:  # noqa: BLE001 - the front end's edge
            self._fail(error)

    def _ask(self) -> None:
        """Print the answer and exit, or return if the engine has gone before it began on the event."""
        home, self._silent_since = self._home, time.monotonic()
        engine = link.reach(home)
        self._silent_since = None
        if engine is None:
            from memory_server.operations.hooks.hook_calls import (
                HookCall,
                is_before_tool,
                note_start,
                read_event,
            )

            call = HookCall(self._event, os.environ, self._folder, self._client, self._receipt)
            event = read_event(call)
            note_start(call, event, home)
            if is_before_tool(event):
                from memory_server.operations.hooks.hook_events import answer_without_engine

                if (answer := answer_without_engine(call)) is not None:
                    self._leave(answer)
            engine = link.start(home) or link.in_this_process(home)
        text = self._event.decode("latin-1")  # This gives one character for each byte, whatever they are.
        engine.introduce("hook", self._folder, event=text, client=self._client, receipt=self._receipt)
        while (line := engine.receive()) == protocol.SIGN:
            self._silent_since = time.monotonic()
        if self._silent_since:
            reply = json.loads(line) if line else {"fault": _ENDED}
            if "fault" in reply:
                raise MemoryServerError(reply["fault"])
            self._leave(reply["answer"].encode())

    def _watch(self) -> None:
        deadline = time.monotonic() + _LAST_SECONDS
        while (now := time.monotonic()) < deadline and now - (self._silent_since or now) < _STALL_SECONDS:
            time.sleep(_CHECK_SECONDS)
        self._fail(MemoryServerError("gave up waiting for the event, the engine or the store"))

    def _leave(self, answer: bytes) -> None:
        self._leaving.acquire()
        try:
            self._print(answer)
            os.unlink(os.path.join(self._home, RECEIPTS_FOLDER, self._receipt))
        finally:
            os._exit(0)

    def _fail(self, fault: BaseException) -> None:
        """A client may take no output at all as a refusal, and the guard may still be able to decide."""
        self._leaving.acquire()
        try:
            from memory_server.operations.hooks import hook_calls

            call = hook_calls.HookCall(self._event, os.environ, self._folder, self._client)
            answer = hook_calls.reply_after_fault(call, fault)
            with suppress(Exception):  # The fault may lie in the guard itself.
                if hook_calls.is_before_tool(hook_calls.read_event(call)):
                    from memory_server.operations.hooks.hook_events import answer_from_snapshot

                    answer = answer_from_snapshot(call)
            self._print(answer)
        finally:
            os._exit(0)

    def _print(self, answer: bytes) -> None:
        self._stdout.write(answer)
        self._stdout.flush()


def main(arguments: list[str]) -> None:
    """Run the hook. Arguments other than `--client` are ignored, since an error could block the agent."""
    words = [part for argument in arguments for part in argument.split("=", 1)]
    Hook(words[words.index("--client") + 1] if "--client" in words[:-1] else "").run()
