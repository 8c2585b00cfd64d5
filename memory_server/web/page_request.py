"""One request: its project, its form, and rendering the answer."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from memory_server.app import App
from memory_server.core import Core
from memory_server.errors import InvalidInput, MemoryServerError, NotFound, StoreError
from memory_server.memories.lifecycle import EditConflict
from memory_server.memory import tokens
from memory_server.projects.identity import last_seen
from memory_server.render.entries import age, states
from memory_server.system.fault_log import describe
from memory_server.text.escape import one_line, plural, visible

_TEMPLATES = Environment(
    loader=PackageLoader("memory_server.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "one_line": one_line,
    "plural": plural,
    "visible": visible,
    "tokens": tokens,
    "n": "{:,}".format,
}


async def read_form(request: Request) -> dict[str, str]:
    fields = parse_qsl((await request.body()).decode("utf-8", "replace"), keep_blank_values=True)
    return {name: value.replace("\r\n", "\n") for name, value in fields}


def status_of(error: MemoryServerError) -> int:
    kinds = {NotFound: 404, EditConflict: 409, StoreError: 503}
    return next((status for kind, status in kinds.items() if isinstance(error, kind)), 400)


@dataclass
class Site:
    app: App
    token: str
    #: The answers to the forms that were saved last, for one that is sent again.
    saved: dict[str, Response] = field(default_factory=dict)
    saving: threading.Lock = field(default_factory=threading.Lock)

    def route(self, spec: str, view: Callable[["PageRequest"], Response]) -> Route:
        """`spec` is a method and a path."""

        def answer(request: PageRequest) -> Response:
            try:
                return view(request)
            except MemoryServerError as error:
                return request.render(
                    "error", status_of(error), message=describe(error), projects={}, project=None
                )

        async def endpoint(http: Request) -> Response:
            return await run_in_threadpool(answer, PageRequest(self, http, await read_form(http)))

        method, path = spec.split()
        return Route(path, endpoint, methods=[method])


@dataclass
class PageRequest:
    site: Site
    http: Request
    form: dict[str, str]

    def __getitem__(self, name: str) -> str:
        return str(self.http.path_params.get(name) or self.http.query_params.get(name, ""))

    def number(self, name: str) -> int:
        return int(self[name]) if self[name].isdecimal() and len(self[name]) < 8 else 0

    @cached_property
    def core(self) -> Core:
        app = self.site.app
        core = app.core(app.checkout())
        if self["project"] in ("", core.project):
            return core
        with core.store.read() as tx:
            if self["project"] not in tx.projects.names():
                raise InvalidInput("There is no such project in this store.")
            checkout = last_seen(self["project"], tx.projects.by_marks())
        return app.core(checkout) if checkout else replace(app.core(None), project=self["project"])

    def url(self, path: str, **query: object) -> str:
        given = {"token": self.site.token, "project": self["project"]} | query
        return (
            f"{quote(path)}?{urlencode({name: value for name, value in given.items() if value}, doseq=True)}"
        )

    def go(self, path: str, said: str = "", **lists: list[str]) -> Response:
        """Send the browser on, with a message and any `notice` to show there."""
        return RedirectResponse(self.url(path, said=said, **lists), 303)

    def render(self, template: str, status: int = 200, **values: Any) -> Response:
        if "projects" not in values:
            with self.core.store.read() as tx:
                names = tx.projects.names()
                used = {self.core.project, *(shelf.space for shelf in tx.search.shelves())}
            values |= {
                "projects": {key: name for key, name in names.items() if key in used},
                "project": self.core.project,
            }
        now = self.site.app.clock()
        values |= {"request": self, "url": self.url, "ago": lambda moment: age(moment, now)}
        values["states"] = lambda memory: states(memory, now)
        return HTMLResponse(_TEMPLATES.get_template(f"{template}.html").render(values), status)
