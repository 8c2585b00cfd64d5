"""What the engine and its clients agree on.

A relay outlives an upgrade, and then starts the new release's engine. So later releases must keep to all of this.

1. The file that `endpoint` names holds the client's token, the engine's token and the address, with spaces between.
   The client sends its token, and the engine answers with its own.
2. The client sends one line of JSON with its `role`, `folder` and `variables`, and the fields of that role:

- `mcp` has `project`, `workspace` and `plugin_of`. MCP's own lines follow, both ways. The engine sends `SIGN` for
  each that it has read, before it acts, so the relay knows which writes may have been made.
- `hook` has `event`, `client` and `receipt`. The engine sends `SIGN` while it works, and then one line of JSON
  with `answer` or `fault`.
- `embed` has `project`. Nothing follows, and the engine embeds what `learn` has read.
"""

import os
import sys
import zlib

from memory_server.system.home import RUN_FOLDER

#: What a new engine tells the process that started it: it listens, or another one is there already.
LISTENING, TAKEN = b"listening\n", b"taken\n"
#: To a relay: the engine has read one more line, and may act on it. To a hook: it is still at work.
SIGN = b"\n"
#: Starts a line that a relay prints on its stderr.
NOTE = b"!"

_PACKAGE_FILE = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "__init__.py")


def endpoint(home: str) -> str:
    """The file that holds the engine's address and two secret tokens, one for each side of a connection.

    Its name stands for the program as it is on disk now, so an upgrade leads every client to a new engine.
    """
    try:
        written = os.stat(_PACKAGE_FILE).st_mtime_ns
    except OSError:  # An upgrade is under way.
        written = 0
    installation = os.fsencode(f"{sys.prefix} {_PACKAGE_FILE} {written}")
    return os.path.join(home, RUN_FOLDER, f"engine-{zlib.crc32(installation):08x}")
