"""A short tour in a throwaway store: python -m memory_server.demo"""

import os
import sys
import tempfile
from typing import Any

import anyio
from mcp import Client, StdioServerParameters
from mcp_types import TextContent

from memory_server.app import App
from memory_server.errors import ModelUnavailable
from memory_server.settings import PREFIX, load_settings

_MEMORIES: list[dict[str, Any]] = [
    {
        "kind": "decision",
        "text": "Orders are stored in PostgreSQL.",
        "why": "Checkout needs row-level locks.",
        "rejected": ["MongoDB"],
    },
    {
        "kind": "constraint",
        "text": "Never call the billing API from a retry loop.",
        "why": "A payment is not idempotent, so the customer pays twice.",
    },
    {
        "kind": "failure",
        "text": "The frontend build crashes on Node 18.",
        "error": "ERR_OSSL_EVP_UNSUPPORTED",
        "fix": "Upgrade to webpack 5.",
    },
]
_QUESTIONS = (
    "Which database holds customer purchases?",
    "Is it safe to try a failed charge again?",
    "Why does compiling the JavaScript bundle break?",
    "How tall is Mount Kilimanjaro?",
)


async def _session(server: StdioServerParameters, tool: str, calls: list[dict[str, Any]]) -> None:
    async with Client(server) as client:
        for arguments in calls:
            result = await client.call_tool(tool, arguments)
            text = "".join(block.text for block in result.content if isinstance(block, TextContent))
            print(f"\n> {tool}: {arguments.get('text') or arguments['query']}\n{text}")
            if result.is_error:
                sys.exit(1)


def main() -> None:
    """Store three memories through a real server, restart it, and ask four questions."""
    with tempfile.TemporaryDirectory(prefix="memserver-demo-", ignore_cleanup_errors=True) as folder:
        print("Preparing the embedding model (23 MB, fetched once) ...", file=sys.stderr)
        try:
            App(load_settings({}, home=folder)).embedder.get(wait_for_download=True)
        except ModelUnavailable as error:
            sys.exit(str(error))
        environ = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
        environ |= {f"{PREFIX}HOME": folder, f"{PREFIX}PROJECT": folder}
        server = StdioServerParameters(
            command=sys.executable, args=["-m", "memory_server", "serve"], env=environ
        )
        print("An agent records what it learns.")
        anyio.run(_session, server, "remember", _MEMORIES)
        print("\nThe server has stopped. A new one starts, and the agent asks in other words.")
        anyio.run(_session, server, "recall", [{"query": question} for question in _QUESTIONS])


if __name__ == "__main__":
    main()
