"""Serves the page and its API on the loopback, to whoever has the token."""

from __future__ import annotations

import asyncio
import json
import socket
import threading
import time
from collections.abc import AsyncIterator
from secrets import compare_digest, token_urlsafe

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from dnsb.core.events import AgentRun, Event, with_texts
from dnsb.core.problems import LabError, as_problems, error
from dnsb.core.secrets import SECRETS
from dnsb.report.drawing import draw
from dnsb.report.drawing import views as map_views
from dnsb.report.html_report import results_body
from dnsb.report.page import render, visible
from dnsb.runtime.base import Instance
from dnsb.runtime.running import RunningLab
from dnsb.ui import views
from dnsb.ui.commands import ALLOWED, CommandResult, CommandRunner, read_request
from dnsb.ui.feed import Feed
from dnsb.ui.monitor import Monitor
from dnsb.ui.rounds import Rounds

_LOOPBACK = "127.0.0.1"
_POLL_SECONDS = 0.03
# How long a request for the lab waits for the first build.
_BUILD_SECONDS = 30
_HEADERS = [
    ("Cache-Control", "no-store"),
    ("Referrer-Policy", "no-referrer"),
    ("X-Content-Type-Options", "nosniff"),
]
_POLICY = (
    "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'nonce-{}'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


def _json(data: object, status: int = 200) -> Response:
    return Response(json.dumps(data), status, media_type="application/json")


def _refused(request: Request, failure: Exception) -> Response:
    said = [text for problem in as_problems(failure) for text in (problem.message, problem.hint) if text]
    return _json({"error": SECRETS.hide("; ".join(said))}, 400)


class Api:
    """Starlette runs each plain method in a thread, so it may wait for the engine."""

    def __init__(self, feed: Feed, rounds: Rounds, monitor: Monitor, commands: CommandRunner) -> None:
        self._feed, self._rounds, self._monitor, self._commands = feed, rounds, monitor, commands
        self.is_closing = False
        routes = [
            Route("/", self.page),
            Route("/api/lab", self.lab),
            Route("/api/events", self.events),
            Route("/api/map", self.map),
            Route("/api/results", self.results),
            Route("/api/commands", self.command, methods=["POST"]),
            Route("/api/services/{name}", self.config),
            Route("/api/services/{name}/file", self.file),
            Route("/api/services/{name}/log", self.log),
            Route("/api/services/{name}/usage", self.usage),
        ]
        self.app = Starlette(routes=routes, exception_handlers={LabError: _refused, OSError: _refused})

    def page(self, request: Request) -> Response:
        nonce = token_urlsafe(16)
        headers = {"Content-Security-Policy": _POLICY.format(nonce)}
        return HTMLResponse(render("ui/page.html.j2", nonce=nonce, drawing=None), headers=headers)

    def lab(self, request: Request) -> Response:
        self._rounds.built.wait(_BUILD_SECONDS)
        lab = views.lab_summary(self._rounds.topology, self._monitor.running, self._monitor.services)
        flags = {command: self._commands.flags(command, "") for command in ALLOWED}
        checks = self._rounds.look(views.checks_summary)
        return _json({**lab, "checks": checks, "file": self._commands.lab, "flags": flags})

    async def events(self, request: Request) -> Response:
        async def stream() -> AsyncIterator[str]:
            texts: list[str] | None
            texts, place = self._feed.backlog()
            yield "".join(f"data: {text}\n\n" for text in texts) + ": live\n\n"
            is_last = False
            while not is_last:
                await asyncio.sleep(_POLL_SECONDS)
                is_last = self.is_closing or await request.is_disconnected()
                if (texts := self._feed.since(place)) is None:
                    return
                if texts:
                    place += len(texts)
                    yield "".join(f"data: {text}\n\n" for text in texts)

        return StreamingResponse(stream(), media_type="text/event-stream")

    def map(self, request: Request) -> Response:
        if not (lab := self._rounds.topology):
            return HTMLResponse("")
        view = request.query_params.get("view") or map_views(lab)[0]
        window = request.query_params.get("window", "1")
        if view not in map_views(lab):
            raise error(f"this lab's views are {', '.join(map_views(lab))}")
        if not window.replace(".", "", 1).isdecimal():
            raise error("'window' is a width divided by a height, such as 1.5")
        return HTMLResponse(render("graph/drawing.svg.j2", drawing=draw(lab, view, float(window)), marks={}))

    def results(self, request: Request) -> Response:
        return HTMLResponse(self._rounds.look(lambda current: results_body(current.test)))

    async def command(self, request: Request) -> Response:
        result = await run_in_threadpool(self._run, *read_request(await request.body()))
        # The command has hidden its own secrets.
        return _json(with_texts(result, visible)._asdict())

    def _run(self, command: str, arguments: list[str]) -> CommandResult:
        diffs: list[str] = []

        def note_run(event: Event) -> None:
            if isinstance(event, AgentRun):
                self._feed(event)
                diffs.extend(f"{event.node}: {text}" for text in event.changes if text not in event.detail)

        if command == "test":
            result = self._rounds.test()
        else:
            result = self._commands.run(
                command, arguments, reader=note_run if command == "converge" else None
            )
        self._monitor.look(with_links=command != "dig")
        return result._replace(diffs=diffs)

    def config(self, request: Request) -> Response:
        return _json(views.config(self._running(), request.path_params["name"]))

    def file(self, request: Request) -> Response:
        path = request.query_params.get("path", "")
        return _json({"text": views.file_text(self._running(), request.path_params["name"], path)})

    def log(self, request: Request) -> Response:
        return _json({"text": views.log(self._running(), self._instance(request))})

    def usage(self, request: Request) -> Response:
        if not (instance := self._instance(request)).running:
            raise error(f"'{instance.service}' is not running")
        return _json({**self._running().runtime.usage(instance)._asdict(), "at": time.time()})

    def _running(self) -> RunningLab:
        if not self._monitor.running:
            raise error("the lab is not built")
        return self._monitor.running

    def _instance(self, request: Request) -> Instance:
        name = self._running().lab.service(request.path_params["name"]).name
        if not (instance := self._monitor.instances.get(name)):
            raise error(f"'{name}' has no container")
        return instance


class WebServer:
    """It listens from the start, and answers in a thread of its own."""

    def __init__(self, api: Api, port: int) -> None:
        try:
            listener = socket.create_server((_LOOPBACK, port))
        except OSError as failure:
            hint = "without --port, dnsb takes a free one" if port else None
            raise error(f"cannot listen on port {port}: {failure.strerror}", hint=hint) from None
        self._api, self._token = api, token_urlsafe(32)
        self._host = f"{_LOOPBACK}:{listener.getsockname()[1]}"
        self.url = f"http://{self._host}/?token={self._token}"
        config = uvicorn.Config(
            self._guarded,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_level="error",
            proxy_headers=False,
            headers=_HEADERS,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    async def _guarded(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(Request(scope)) or self._api.app)(scope, receive, send)

    def _refusal(self, request: Request) -> Response | None:
        """Any site that the user visits can send requests here, and can make its own name lead here."""
        origins = set(request.headers.getlist("origin")) - {f"http://{self._host}"}
        if origins or request.headers.getlist("host") != [self._host]:
            return _json({"error": f"this is served only as http://{self._host}"}, 403)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            token = request.query_params.get("token", "") if request.scope["path"] == "/" else ""
        if compare_digest(token.encode(), self._token.encode()):
            return None
        refusal = _json({"error": "this needs the token in the address that 'dnsb ui' printed"}, 401)
        refusal.headers["WWW-Authenticate"] = "Bearer"
        return refusal

    def close(self) -> None:
        self._api.is_closing = self._server.should_exit = True
        self._thread.join(2)
