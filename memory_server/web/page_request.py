"""One request: its project, its form, and rendering the answer."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from memory_server.app import App
from memory_server.errors import EditConflict, MemoryServerError, NotFound, StoreError
from memory_server.memory import digest, new_id, tokens_in
from memory_server.operations.caller import Caller, across_projects, in_project
from memory_server.operations.memories import browsing
from memory_server.render.entries import age, states
from memory_server.system.fault_log import describe
from memory_server.text.escape import one_line, plural, visible
from memory_server.text.speech.entries import split_entries
from memory_server.text.times import day, minute
from memory_server.web.labels import label, with_labels
from memory_server.web.markdown import has_markup, markdown, markdown_line, with_code, with_marks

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
    "entries": split_entries,
    "day": day,
    "label": label,
    "markdown": markdown,
    "markdown_line": markdown_line,
    "has_markup": has_markup,
    "with_code": with_code,
    "with_marks": with_marks,
    "minute": minute,
    "tokens": tokens_in,
    "n": "{:,}".format,
}
_TEMPLATES.globals["new_id"] = new_id
_REMEMBERED_POSTS = 200


async def read_form(request: Request) -> dict[str, str]:
    """The fields of a posted form, with plain line endings."""
    fields = parse_qsl((await request.body()).decode("utf-8", "replace"), keep_blank_values=True)
    return {name: value.replace("\r\n", "\n") for name, value in fields}


def status_of(error: MemoryServerError) -> int:
    """The HTTP status for one of our errors."""
    kinds = {NotFound: 404, EditConflict: 409, StoreError: 503}
    return next((status for kind, status in kinds.items() if isinstance(error, kind)), 400)


@dataclass
class _Post:
    """One form as it was sent. Whoever sends it again waits for the first answer."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    answer: Response | None = None


@dataclass
class Site:
    app: App
    token: str
    _posts: dict[str, _Post] = field(default_factory=dict)
    _posts_lock: threading.Lock = field(default_factory=threading.Lock)

    def _once(self, view: Callable[["PageRequest"], Response], request: "PageRequest") -> Response:
        """Act on a form once. Each showing of a page gives its forms a new `form_id`, so a later repeat acts again."""
        key = digest(str(request.http.url), request.form)
        with self._posts_lock:
            post = self._posts.setdefault(key, _Post())
            if len(self._posts) > _REMEMBERED_POSTS:
                del self._posts[next(iter(self._posts))]
        with post.lock:
            # A form that was refused has done nothing, and may be tried again.
            if post.answer is None or post.answer.status_code != 303:
                post.answer = view(request)
            return post.answer

    def route(self, spec: str, view: Callable[["PageRequest"], Response]) -> Route:
        """`spec` is a method and a path."""

        def answer(request: PageRequest) -> Response:
            try:
                return self._once(view, request) if "form_id" in request.form else view(request)
            except MemoryServerError as error:
                return request.render(
                    "error", status_of(error), message=with_labels(describe(error)), projects={}, project=None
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
        """A parameter as a small whole number, or 0 if it is none."""
        return int(self[name]) if self[name].isdecimal() and len(self[name]) < 8 else 0

    @cached_property
    def caller(self) -> Caller:
        """The user, in the project that the page shows."""
        app = self.site.app
        here = Caller(app, app.checkout(), "ui")
        return in_project(here, self["project"]) if self["project"] else here

    @cached_property
    def searcher(self) -> Caller:
        """The same, or with the box ticked the user in all projects."""
        return across_projects(self.caller) if self["all"] else self.caller

    def url(self, path: str, **query: object) -> str:
        """An address on this site, with the token and the chosen project."""
        given = {"token": self.site.token, "project": self["project"]} | query
        return (
            f"{quote(path)}?{urlencode({name: value for name, value in given.items() if value}, doseq=True)}"
        )

    def go(self, path: str, said: str = "", **lists: list[str]) -> Response:
        """Send the browser on, with a message and any `notice` to show there."""
        return RedirectResponse(self.url(path, said=said, **lists), 303)

    def render(self, template: str, status: int = 200, **values: Any) -> Response:
        """Fill in a template, with what every page needs."""
        if "projects" not in values:
            values |= {"projects": browsing.project_names(self.caller), "project": self.caller.project}
        now = self.site.app.clock()
        values |= {"request": self, "url": self.url, "ago": lambda moment: age(moment, now)}
        values["states"] = lambda memory: states(memory, now)
        return HTMLResponse(_TEMPLATES.get_template(f"{template}.html").render(values), status)
