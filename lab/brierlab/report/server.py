"""The dashboard: read-only, on loopback, in a process of its own."""

import asyncio
import contextlib
import os
import socket
import sys
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

lazy import uvicorn
lazy from fastapi import FastAPI

from brierlab.core.display import Message
from brierlab.core.secrets import error_text
from brierlab.record.sharing import serve_settings
from brierlab.report.pages import POLICY, render
from brierlab.report.site import BETS, Site
from brierlab.workspace import Workspace, WorkspaceLike, open_workspace
from brierlab_strategy.errors import InputError, needs_extra

HOST = "127.0.0.1"
POLL_SECONDS = 0.5
HEADERS = {
    "Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def serve(port: int = 8377, *, workspace: WorkspaceLike = None) -> Message:
    """Serve the dashboard until interrupted. Port 0 takes any free one."""
    server = dashboard(open_workspace(workspace))
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        why = os.strerror(error.errno or 0) if isinstance(error, OSError) else "No such port"
        raise InputError(f"Cannot listen on port {port}: {why}. Give another --port.") from None
    url = f"http://{HOST}:{listener.getsockname()[1]}/"
    print(f"The dashboard is at {url} (Ctrl-C stops it).", file=sys.stderr, flush=True)
    # In a thread, so that it also runs under a notebook's event loop.
    with listener, contextlib.suppress(KeyboardInterrupt), ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(server.run, [listener]).result()
        finally:
            server.should_exit = True
    return Message("The dashboard has stopped.", {"url": url})


def dashboard(workspace: Workspace) -> uvicorn.Server:
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise InputError(needs_extra("The dashboard", "serve"))
    app = _app(Site(workspace, served=True), lambda: server.should_exit)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", lifespan="off"))
    return server


def _app(site: Site, stopping: Callable[[], bool]) -> FastAPI:
    from fastapi import FastAPI, Request, Response
    from fastapi.middleware.trustedhost import TrustedHostMiddleware
    from fastapi.responses import HTMLResponse, StreamingResponse

    settings = serve_settings(site.workspace)
    app = FastAPI(openapi_url=None)
    # Otherwise any web page could read the dashboard, by pointing its own name at 127.0.0.1.
    hosts = [HOST, "localhost", *settings.allowed_hosts]
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=hosts, www_redirect=False)

    def problem(status: int, text: str) -> Response:
        page = render("problem.html", text=text, **site.frame(""))
        return HTMLResponse(page, status, HEADERS)

    @app.exception_handler(InputError)
    @app.exception_handler(OSError)
    def unreadable(request: Request, error: Exception) -> Response:
        # Its text names paths, and the dashboard may be public.
        print(f"Error: {error_text(error)}", file=sys.stderr, flush=True)
        return problem(503, "This page cannot be made. The terminal that serves it says why.")

    @app.get("/stream")
    def stream() -> Response:
        return StreamingResponse(_events(site, stopping), 200, HEADERS, "text/event-stream")

    @app.get("/stream.js")
    def script() -> Response:
        return Response(render("stream.js"), 200, HEADERS, "text/javascript")

    if settings.sale.enabled:
        if not find_spec("x402"):
            raise InputError(needs_extra("Selling forecasts", "x402"))
        from brierlab.report.sale import add_sale

        add_sale(app, site, settings.sale)

    @app.get("/")
    @app.get("/{name}")
    def page(name: str = "index.html") -> Response:
        if (text := site.page(name)) is None:
            return problem(404, "There is no such page.")
        return Response(text, 200, HEADERS, "text/csv" if name == BETS else "text/html")

    return app


async def _events(site: Site, stopping: Callable[[], bool]) -> AsyncIterator[str]:
    """The debates, escaped as on their page, whenever they change. A browser reconnects itself."""
    sent = None
    with contextlib.suppress(InputError, OSError):
        while not stopping():
            if (debates := await asyncio.to_thread(site.debates)) != sent:
                sent = debates
                yield "".join(f"data: {line}\n" for line in debates.splitlines()) + "\n"
            await asyncio.sleep(POLL_SECONDS)
