"""Tokens for agents that run elsewhere."""

from typing import Annotated, Any

import typer

from memory_server.cli import output
from memory_server.cli.opening import open_app, open_caller
from memory_server.cli.options import Group, Json, Project, examples, option
from memory_server.operations.admin import tokens
from memory_server.system.tokens import Token
from memory_server.text.times import day

commands, _token = typer.Typer(), typer.Typer(no_args_is_help=True)
commands.add_typer(
    _token,
    name="token",
    help="Make, list or revoke tokens for `serve --http`.",
    rich_help_panel=Group.SET_UP,
    epilog=examples("token new --read-only", "token list", "token revoke 3f9c01b2e4"),
)
_SHOWN = ("id", "author", "project", "folder", "read_only", "created_at")


def _reach(token: Token) -> str:
    access = "read-only" if token.read_only else "read-write"
    return ", ".join([access, *["global"] * token.with_global, *["past"] * token.with_past])


def _as_json(token: Token) -> dict[str, Any]:
    shown = {name: getattr(token, name) for name in _SHOWN}
    return shown | {"global": token.with_global, "past": token.with_past}


@_token.command(epilog=examples("token new --author ci --read-only"))
def new(
    author: Annotated[
        str | None, option("--author", metavar="NAME", help="Whose its memories are. Default: you.")
    ] = None,
    read_only: Annotated[bool, option("--read-only", help="It can change no memory.")] = False,
    with_global: Annotated[bool, option("--global", help="It reaches global memories too.")] = False,
    with_past: Annotated[bool, option("--past", help="It reaches this project's past too.")] = False,
    project: Project = None,
) -> None:
    """Print a new token for this project."""
    secret, token = tokens.new(
        open_caller(project), author, read_only=read_only, with_global=with_global, with_past=with_past
    )
    output.say(secret)
    output.tell(f"Token {token.id} ({_reach(token)}) is for {token.folder}. It is not shown again.")


@_token.command("list", epilog=examples("token list"))
def list_tokens(as_json: Json = False) -> None:
    """List the tokens of every project."""
    found = tokens.listed(open_app(None))
    if as_json or not found:
        return output.result(
            as_json, list(map(_as_json, found)), "No tokens. `memserver token new` makes one."
        )
    rows = ([each.id, day(each.created_at), each.author, _reach(each), each.folder] for each in found)
    output.table(["ID", "MADE", "AUTHOR", "ACCESS", "FOLDER"], rows, optional=["MADE"])


@_token.command(epilog=examples("token revoke 3f9c01b2e4"))
def revoke(key: Annotated[str, typer.Argument(metavar="ID", help="The token's id, or the token.")]) -> None:
    """End a token at once."""
    output.say(f"Revoked token {tokens.revoke(open_app(None), key).id}.")
