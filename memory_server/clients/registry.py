"""The clients that we support, and telling which of them is calling.

To add a client, add its subclass of `Client` to `CLIENTS`. Its module is imported at every tool call, so keep it
light. Then:

- list its reader of transcripts in reading.py, what keeps its hooks from loading in obstacles.py, and the versions
  that were run in versions.py;
- put the marks by which it sets its own text apart in a user's turn into text/speech/speakers.py;
- put copies of what `install` writes into client_configs/, and a run of the real program into tests/support/agents/.

Other code never tests a client's name. If one must be treated differently, add a field to `Abilities`.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress

from memory_server.clients import antigravity, claude_code, codex, copilot, cursor, gemini, opencode
from memory_server.clients.cursor.folders import local_path, root_holding
from memory_server.clients.protocol import Client, JsonObject, RuleFiles
from memory_server.errors import InvalidInput
from memory_server.system import environment
from memory_server.system.files import shipped

#: The first is taken to have sent an event that nothing else tells the sender of.
CLIENTS: list[Client] = [
    claude_code.ClaudeCode(),
    cursor.Cursor(),
    codex.Codex(),
    gemini.Gemini(),
    opencode.OpenCode(),
    copilot.Copilot(),
    antigravity.Antigravity(),
]
#: `import` also reads the rule files of these tools, which have no module here.
OTHER_RULE_FILES = RuleFiles(pattern=r"\.windsurfrules")


def _find(name: str) -> Client | None:
    """A hook's command may add which entry it is, as in `codex:project`."""
    return next((client for client in CLIENTS if client.name == name.partition(":")[0]), None)


def is_known(name: str) -> bool:
    """Whether a client has this name."""
    return _find(name) is not None


def client_named(name: str) -> Client:
    """The client of this name. Raises `InvalidInput` if there is none."""
    if (client := _find(name)) and client.name == name:
        return client
    names = ", ".join(client.name for client in CLIENTS)
    raise InvalidInput(f"Choose one of {names}. For others, copy from {shipped('client_configs')}.")


def sender_of(payload: JsonObject, name: str) -> Client:
    """The client that sent a hook's payload. `name` is the one that the hook command names, if any.

    The name decides, unless the payload is that of a client which runs the named client's hooks.
    """
    named = _find(name)
    candidates = [client for client in CLIENTS if not named or named.name in client.runs_hooks_of]
    return next((client for client in candidates if client.recognises(payload)), named or CLIENTS[0])


def sender_of_bytes(data: bytes, name: str) -> Client:
    """The same, for an event that need not be valid JSON."""
    markers = {client.marker_field: "" for client in CLIENTS if f'"{client.marker_field}"'.encode() in data}
    return sender_of(markers, name)


def client_folder(environ: Mapping[str, str]) -> str | None:
    """The folder that a client says it works in."""
    # Other clients set the first one's variable too, so their own are read before it.
    clients = sorted(CLIENTS, key=lambda client: client is CLIENTS[0])
    named = [environ.get(client.project_variable, "") for client in clients]
    named += [_open_folder(environ.get(client.workspace_variable, "")) for client in clients]
    return next(filter(os.path.isdir, map(local_path, named)), None)


def _open_folder(listed: str) -> str:
    """Of the folders in a list with commas, the one that we were started in, or else the first that exists."""
    # A name may hold a comma too, so the list is cut only where an absolute path follows.
    paths = map(local_path, re.split(r",\s*(?=[/\\]|[A-Za-z]:|file:)", listed))
    folders = list(filter(os.path.isdir, paths))
    with suppress(OSError):  # The working folder may have been deleted.
        folders.insert(0, root_holding([str(environment.working_folder())], folders))
    return next(filter(None, folders), "")
