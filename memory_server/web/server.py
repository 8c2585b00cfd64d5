"""Serving the page to its owner alone."""

import hmac
import secrets
import socket
import sys
import threading
import webbrowser
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memory_server.app import App
from memory_server.errors import InvalidInput
from memory_server.operations.admin import maintenance
from memory_server.operations.caller import Caller
from memory_server.web import (
    audit_pages,
    history_pages,
    memory_form,
    memory_pages,
    moment_pages,
    past_pages,
    review_pages,
)
from memory_server.web.page_request import Site, read_form

ROUTES = {
    route: view
    for pages in (moment_pages, memory_pages, review_pages, past_pages, history_pages, audit_pages)
    for route, view in pages.ROUTES.items()
}
_MAX_BODY = 2_000_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def guarded(inner: ASGIApp, port: int, token: str) -> ASGIApp:
    """In front of every route. The token is in each URL: a cookie would go to every port of this host."""
    hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}

    async def refusal(request: Request) -> tuple[str, int] | None:
        host, length = request.headers.get("host"), request.headers.get("content-length", "")
        if host not in hosts or request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return "This page answers only to itself, on this machine.", 403
        readable = request.method == "POST" and length.isdigit() and int(length) <= _MAX_BODY
        if not hmac.compare_digest(request.query_params.get("token", "").encode(), token.encode()):
            typed = memory_form.as_text(await read_form(request)) if readable else ""
            return f"Open the address that `memserver ui` printed. It holds a token.{typed}", 403
        if request.method == "POST" and not readable:
            return f"A form must state its length, of at most {_MAX_BODY:,} bytes.", 413
        return None

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refused = await refusal(Request(scope, receive))
        await (PlainTextResponse(*refused) if refused else inner)(scope, receive, with_headers)

    return app


def serve(app: App, port: int, open_browser: bool) -> None:
    """Serve the page on the loopback address until Ctrl-C."""
    maintenance.open_store(Caller(app, app.checkout(), "ui"))
    app.embedder.start()
    if app.reranker:
        app.reranker.start()
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InvalidInput(
            f"Port {port} cannot be used ({error.strerror}). Choose another with --port."
        ) from error
    port, site = listener.getsockname()[1], Site(app, secrets.token_urlsafe(24))
    routes = [site.route(route, view) for route, view in ROUTES.items()]
    static = Mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    print(address := f"http://127.0.0.1:{port}/?token={site.token}", flush=True)
    print("Ctrl-C stops the page.", file=sys.stderr)
    if open_browser and sys.stdout.isatty():
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    pages = guarded(Starlette(routes=[*routes, static]), port, site.token)
    uvicorn.Server(uvicorn.Config(pages, log_level="warning", lifespan="off", ws="none")).run([listener])
