"""The `memserver` command."""


def main() -> None:
    from memory_server.cli.main import run

    run()
