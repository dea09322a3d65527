"""Take requests on listening sockets, refuse those that must not be passed on, and stop in good order."""

from __future__ import annotations

import asyncio
import logging
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager, suppress
from functools import lru_cache, partial
from ipaddress import ip_address
from socket import socket
from time import monotonic
from urllib.parse import urlsplit

from aiohttp import web
from opentelemetry import context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from ..recording.recorder import Recorder
from ..recording.scope import scope
from .errors import Failure
from .forwarding import Forwarding
from .sockets import pass_socket_on
from .stopping import POLL_SECONDS, Stop
from .upstream import LONGEST_HEADER, RUN_HEADER, SLOT_HEADER, Upstream, remove_placeholders

LARGEST_REQUEST = 128 * 2**20

_FOREIGN_HOST = Failure(403, "foreign_host", "This proxy is on loopback, and answers only to a loopback name.")
_NOT_A_PATH = Failure(400, "not_a_path", "This is no forward proxy. Give its address to the client as the base URL.")
_TOO_LARGE = Failure(413, "request_too_large", f"A request may have {LARGEST_REQUEST >> 20} MiB.")
_SIGNED = Failure(
    400,
    "signed_request",
    "This request is signed for its host, as Bedrock's are, so it cannot be passed on. Use an API key, or let a Python "
    "program call the provider directly under `finish-reason run`.",
)
_BACKLOG = 4096
_PARENTS = TraceContextTextMapPropagator()
_NO_LOG = logging.Logger("aiohttp", logging.CRITICAL + 1)  # its errors quote the request


@contextmanager
def serving(upstreams: Mapping[socket, str], recorder: Recorder, stop: Stop) -> Iterator[None]:
    """Serve from a thread, which leaves signals to the caller. At the end, wait for the calls that are open."""
    run = asyncio.run
    if sys.platform != "win32":
        import resource

        with suppress(ValueError, OSError):  # a call takes two descriptors, and the usual soft limit is 1,024
            resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        with suppress(ImportError):
            from uvloop import run  # type: ignore[assignment]
    thread = threading.Thread(target=run, args=(_Server(recorder).serve(upstreams, stop),), name="finish-reason-proxy")
    thread.start()
    try:
        yield
    finally:
        stop.begin()
        thread.join()


class _Server:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._open_requests = 0

    async def serve(self, upstreams: Mapping[socket, str], stop: Stop) -> None:
        async with AsyncExitStack() as clean_up:
            sites = [await self._start(listener, url, clean_up) for listener, url in upstreams.items()]
            await asyncio.to_thread(stop.wait)
            for site in sites:
                await site.stop()
            # A WebSocket counts only while it has a response under way.
            while (self._open_requests or self._recorder.calls.replies) and monotonic() < stop.deadline:
                await asyncio.sleep(POLL_SECONDS)

    async def _start(self, listener: socket, url: str, clean_up: AsyncExitStack) -> web.SockSite:
        upstream = Upstream(url)
        clean_up.push_async_callback(upstream.session.close)
        app = web.Application(client_max_size=LARGEST_REQUEST)
        app.on_response_prepare.append(remove_placeholders)
        app.router.add_route("*", r"/{path:[\s\S]*}", partial(self._answer, upstream, is_loopback(listener)))
        runner = web.AppRunner(
            app,
            handler_cancellation=True,  # so that a client that goes away cancels its call
            auto_decompress=False,
            access_log=None,
            logger=_NO_LOG,
            max_line_size=LONGEST_HEADER,
            max_field_size=LONGEST_HEADER,
            shutdown_timeout=POLL_SECONDS,
        )
        await runner.setup()
        clean_up.push_async_callback(runner.cleanup)
        await (site := web.SockSite(runner, listener, backlog=_BACKLOG)).start()
        return site

    async def _answer(self, upstream: Upstream, is_private: bool, request: web.Request) -> web.StreamResponse:
        headers = request.headers
        if refusal := _refusal(request, is_private):
            return refusal.response(request)
        # Each request has a task, and so a context, of its own.
        if "traceparent" in headers:
            context.attach(_PARENTS.extract(headers))
        if SLOT_HEADER in headers or RUN_HEADER in headers:
            with scope(slot=headers.get(SLOT_HEADER), run_id=headers.get(RUN_HEADER)):
                return await self._pass_on(upstream, request)
        return await self._pass_on(upstream, request)

    async def _pass_on(self, upstream: Upstream, request: web.Request) -> web.StreamResponse:
        if request.headers.get("upgrade", "").lower() == "websocket":
            return await pass_socket_on(upstream, request)
        self._open_requests += 1
        try:
            body = request.content if _is_upload(request) else await request.read()
            return await Forwarding(upstream, request, body).answer()
        except web.HTTPRequestEntityTooLarge:
            return _TOO_LARGE.response(request)
        finally:
            self._open_requests -= 1


def _refusal(request: web.Request, is_private: bool) -> Failure | None:
    if not request.raw_path.startswith("/"):
        return _NOT_A_PATH
    # A web page can reach loopback under a name of its own, by DNS rebinding.
    if is_private and not _names_loopback(request.headers.get("host", "localhost")):
        return _FOREIGN_HOST
    if request.headers.get("authorization", "").startswith("AWS4-"):
        return _SIGNED
    return _TOO_LARGE if (request.content_length or 0) > LARGEST_REQUEST and not _is_upload(request) else None


def _is_upload(request: web.Request) -> bool:
    """A file is no model call, so it is passed on as it comes, at any size."""
    return request.headers.get("content-type", "").startswith("multipart/")


def is_loopback(listener: socket) -> bool:
    return ip_address(listener.getsockname()[0]).is_loopback


@lru_cache(maxsize=64)
def _names_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return "@" not in host and (name == "localhost" or ip_address(name).is_loopback)
    except ValueError:
        return False
