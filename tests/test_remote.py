"""`serve --http` and its tokens. Every server here listens on loopback."""

import json
import re
import shutil
import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError
from support import claude_code
from support.harness import REPOSITORY, Agent

PING = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"})


@contextmanager
def listening(box, *options):
    """Gives the server's address. Afterwards, no token may be in its output or in any file."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with box.spawn("serve", "--http", "--port", 0, *options, **pipes) as server:
        try:
            yield server.stdout.readline().strip() or pytest.fail(server.stderr.read())
        finally:
            server.terminate()
        logged = "".join(server.communicate())
    assert not re.search(rb"memserver_[\w-]{43}", logged.encode() + box.stored_bytes())
    assert "Traceback" not in logged


def token(box, *options, **how):
    (secret,) = box.cli("token", "new", *options, **how).out.splitlines()
    return secret


@contextmanager
def remote(url, secret, **options):
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {secret}"}, trust_env=False, timeout=60)
    client = Client(streamable_http_client(url, http_client=http), **options)
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(http),
        portal.wrap_async_context_manager(client),
    ):
        yield Agent(portal, client)


def status(url, secret, body=PING, context=None, **headers):
    place = urlsplit(url)
    connection = HTTPSConnection(place.netloc, context=context) if context else HTTPConnection(place.netloc)
    headers |= {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    connection.request("POST", place.path, body, headers | {"Authorization": f"Bearer {secret}"})
    with connection.getresponse() as response:
        connection.close()
        return response.status


def refused(agent, tool, **arguments):
    failed, text = agent.attempt(tool, **arguments)
    assert failed, text
    return text


@pytest.mark.full
def test_a_token_reaches_its_project_and_nothing_else(store):
    box, other = store, store.repository("bank")
    theirs = box.add("Vault deploys need zebra.", "--forbid-command", "make deploy", cwd=other)
    mine = box.add("All deploys need walrus.", "--scope", "global", "--forbid-command", "make deploy")
    rule = box.add("Use pnpm.", "--forbid-command", "npm install", "--forbid-path", "**/*.pem")
    box.write("notes.txt", "x")
    box.git("add", "-A")
    box.git("commit", "-m", "Move the invoices to the heron queue")
    box.cli("learn")
    learned = {"text": "Deploys need otter.", "source": "learned from e1", "tags": ["learned", "always"]}
    box.load([learned | {"id": "learned1"}])
    (other / "key.pem").write_text("x")
    (box.project / "link").symlink_to(other)
    (box.project / "linked.txt").symlink_to(other / "key.pem")
    plain, wide = token(box, "--author", "ci"), token(box, "--global", "--past")
    reader, bank = token(box, "--read-only"), token(box, cwd=other)
    assert (box.home / "tokens.json").stat().st_mode & 0o077 == 0

    with listening(box) as url:
        with remote(url, plain) as agent:
            note = agent.remember("Deploys need a ticket.", paths=["linked.*"])
            replies = [
                agent("recall", query="deploys need"),
                agent("recall", tags=["learned"]),
                agent("recall", query="invoices queue", past=True),
                agent("briefing", task="deploys"),
                agent("remember", text=f"All deploys need a review. I came in with {plain}."),
                agent("check", command=f"make deploy; cd {other} && make deploy; rm {other}/*"),
                agent("check", command="rm link/* */*.key"),
                agent.ask("read_resource", "memory://briefing").contents[0].text,
            ]
            for key in (theirs, mine, "learned1"):
                replies += [refused(agent, "recall", ids=[key]), refused(agent, "forget", id=key)]
                replies.append(refused(agent, "remember", text="New.", replaces=[key]))
            assert note in replies[0] and "--past" in replies[2] and "Use pnpm." in replies[3]
            assert not re.search("zebra|walrus|otter|heron|bank|key.pem|another project", "\n".join(replies))
            assert "forbids" in agent("check", command="cd /workspace/shop && npm install")
            assert "own project" in refused(agent, "recall", query="deploys", all_projects=True)
            assert "only its project" in refused(agent, "remember", text="Be brief.", scope="global")
            assert "standing rule" in refused(agent, "forget", id=rule)
            assert "standing rule" in refused(agent, "remember", text="Use npm.", replaces=[rule])
            assert rule in agent("remember", text="Use pnpm.")
            for path in (str(other), "../bank", "~", "link/key.pem", "link/absent"):
                assert "outside the project" in refused(agent, "remember", text="Here.", only_in=[path])
                assert "outside the project" in refused(agent, "check", paths=[path])
            for name in ("learn", "review"):
                with pytest.raises(MCPError, match="prompts are handoff"):
                    agent.ask("get_prompt", name)
        (stored,) = (each for each in box.json("list") if each["id"] == note)
        assert (stored["author"], stored["refers_to"]) == ("ci", None)
        assert "Use npm." not in box.texts()

        with remote(url, wide, mode="legacy") as agent:
            assert "walrus" in agent("briefing") and "otter" in agent("recall", ids=["learned1"])
            assert "heron" in agent("recall", query="invoices queue", past=True)
            assert "bank" not in refused(agent, "recall", ids=[theirs])
            assert agent.ask("get_prompt", "review").messages and agent.ask("get_prompt", "learn").messages
            box.cli("token", "revoke", box.json("token", "list")[1]["id"])
            with pytest.raises(MCPError):
                agent("briefing")

        before = box.exported()
        with remote(url, reader) as agent:
            assert note in agent("recall", query="ticket") and rule in agent("check", command="npm install")
            assert "read-only" in refused(agent, "remember", text="Deploys need a ticket.")
            assert "read-only" in refused(agent, "forget", id=note) + refused(agent, "handoff", goal="Ship")
        assert box.exported() == before

        with remote(url, bank) as agent:
            assert "zebra" in agent("briefing")
            shutil.rmtree(other)
            assert "checkout is gone" in refused(agent, "briefing")
            box.add("A new customer.", cwd=box.repository("bank"))
            assert "another project" in refused(agent, "briefing")

        assert [status(url, each) for each in (plain, "", "wrong", wide)] == [200, 401, 401, 401]
        assert status(url, plain, Origin="https://example.com") == 403
        assert status(url, plain, Host=plain) == 421
        assert status(url, plain, None, **{"Content-Length": str(2**20 + 1)}) == 413


def test_wrong_options_get_a_cause_and_an_agent_must_ask(box):
    bad = box.write("bad.pem", "no certificate")
    with ThreadingHTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as busy:
        for options, cause in (
            (["--port", busy.server_port], "Choose another with --port"),
            (["--host", "0.0.0.0"], "unencrypted"),
            (["--host", "0.0.0.0", "--behind-proxy"], "--allow-host"),
            (["--cert", bad, "--key", bad], "PEM files"),
            (["--cert", bad], "go together"),
        ):
            assert cause in box.cli("serve", "--http", *options, fails=True).err
    assert "token list" in box.cli("token", "revoke", "absent", fails=True).err
    for command in ("token new", "token new --author --help", "serve --http --port 1"):
        assert box.bash("PreToolUse", f"memserver {command}")[0] in ("ask", "deny")
    assert box.bash("PreToolUse", "memserver token list")[0] is None


@pytest.mark.full
def test_tls_names_the_rate_and_a_submodule(box):
    cert, key = box.folder / "cert.pem", box.folder / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    rule = box.add("The parent wants zebra.", "--forbid-command", "make")
    box.git("-c", "protocol.file.allow=always", "submodule", "add", box.repository("lib"), "lib")
    secret, context = token(box, cwd=box.project / "lib"), ssl.create_default_context(cafile=cert)
    with listening(box, "--cert", cert, "--key", key, "--allow-host", "memory.test") as url:
        assert status(url, secret, context=context, Host="memory.test", Origin="https://memory.test") == 200
    with listening(box) as url:
        with remote(url, secret) as agent:
            replies = agent("briefing") + agent("check", command="make") + agent("recall", query="parent")
            assert not re.search("zebra|submodule", replies + refused(agent, "recall", ids=[rule]))
        assert any(status(url, secret, None, **{"Content-Length": "9999999"}) == 429 for _ in range(1300))
        assert status(url, token(box)) == 200


@contextmanager
def adding_the_token(url, secret):
    """A proxy, since the conformance suite cannot send a header."""

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            connection = HTTPConnection(urlsplit(url).netloc)
            connection.request(
                self.command, self.path, body, {**self.headers, "Authorization": f"Bearer {secret}"}
            )
            response = connection.getresponse()
            self.send_response_only(response.status)
            for header in response.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(response.read())
            connection.close()

        do_GET = do_DELETE = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}/mcp"
        proxy.shutdown()


@pytest.mark.full
def test_the_manuals_recipe_with_claude_code_the_inspector_and_the_conformance_suite(box):
    def run(*command, env=box.env):
        done = subprocess.run(command, env=env, cwd=box.project, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    box.add("Staging needs the VPN.")
    section = (REPOSITORY / "docs/teams.md").read_text().partition("## Agents that run elsewhere")[2]
    blocks = re.findall(r"(?s)```sh\n(.*?)\n```", section)
    make, serve = blocks[0].splitlines()
    secret = run("sh", "-c", f"{make}; echo $MEMORY_TOKEN").strip()
    assert serve.startswith("memserver serve --http --port ")
    with listening(box) as url:
        connect = blocks[1].replace(f"http://127.0.0.1:{serve.split()[-1]}/mcp", url)
        run("sh", "-c", connect, env=claude_code.environment(box) | {"MEMORY_TOKEN": secret})
        with claude_code.session(box) as turn:
            sent = turn("Look it up.", {"tool": "mcp__memory-server__recall", "input": {"query": "staging"}})
        assert "Staging needs the VPN." in sent[-1]

        inspector = ["mcp-inspector", "--cli", url, "--header", f"Authorization: Bearer {secret}"]
        call = ["--method", "tools/call", "--tool-name", "recall", "--tool-arg", "query=staging"]
        assert "Staging needs the VPN." in run(*inspector, *call)

        with adding_the_token(url, secret) as proxied:
            program = Path(shutil.which("conformance"))  # The newer Node that it needs is beside it.
            suite = [program.with_name("node"), program, "server", "--url", proxied]
            lists = ("tools-list", "resources-list", "prompts-list")
            for scenario in ("server-initialize", "ping", *lists, "dns-rebinding-protection"):
                assert " 0 failed, 0 warnings" in run(*suite, "--scenario", scenario)
