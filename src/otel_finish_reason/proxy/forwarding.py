"""Pass one HTTP request on, and its reply back. To the code that reads replies, this is one more client."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from operator import methodcaller
from time import monotonic
from typing import Any

from aiohttp import ClientError, ClientResponse, StreamReader, web
from msgspec.json import encode
from multidict import CIMultiDict

from ..recording.guard import TruncatedReply
from ..runtime.faults import report
from ..sources.replies.clients.hooks import Client
from ..sources.replies.clients.transport import Arguments, Keywords, Request
from ..sources.replies.compression import decompressor
from ..sources.replies.exchange import Decompress
from ..sources.replies.framing import LARGEST_EVENT
from ..sources.replies.handover import SEEN_HEADER
from .errors import CUT, UPSTREAM_FAILED, Failure, api_of, upstream_failure
from .upstream import Upstream, end_to_end, reply_headers

KEEP_ALIVE_SECONDS = 2.0
"""A client is silent for at most twice this, which is within httpx's default time-out."""

_STALL_SECONDS = 600.0  # after this long with no word from the upstream, the client's own time-out is let run
_PAUSE_SECONDS = 0.05  # Gemini's SDK for Node recognises an error only in a read that holds nothing else
_STREAM_TYPES = ("text/event-stream", "application/x-ndjson", "application/jsonl", "application/stream+json")
_EVENT_STARTS, _EVENT_ENDS = (b"data:", b"event:", b":"), (b"\n\n", b"\n\r\n", b"\r\r", b"}\n", b"}\r\n")


class Forwarding:
    _reply: ClientResponse
    """That of the latest attempt."""
    _chunks: AsyncIterator[bytes]
    _is_guarded_stream = False
    """Only such a reply has anything of ours put into it."""
    _keeping_alive: asyncio.Task[None] | None = None

    def __init__(self, upstream: Upstream, incoming: web.Request, body: bytes | StreamReader) -> None:
        self._session, self._url, self._incoming = upstream.session, upstream.url_of(incoming), incoming
        self._request = Request(incoming.method, self._url.raw_path, self._url, body)
        self._response: web.StreamResponse | None = None
        self._has_written, self._heard_at = False, monotonic()

    async def answer(self) -> web.StreamResponse:
        client = Client(self._read_request, self._watch, _read_headers, _rewrite, discard=methodcaller("close"))
        try:
            await client.send_async(self._send, None, (self._request.body, end_to_end(self._incoming.headers)), {})
            return await self._pass_back()
        except TruncatedReply as cut:
            return await self._fail(Failure(400, CUT, str(cut)), as_event=self._keeping_alive is not None)
        except Exception as error:
            if not isinstance(error, (ClientError, OSError, asyncio.TimeoutError)):
                report("passing a request on", error)
            return await self._fail(upstream_failure(error))
        finally:
            self._close()

    async def _send(self, body: bytes | StreamReader, headers: CIMultiDict[str]) -> ClientResponse:
        try:
            self._reply = await self._session.request(
                self._request.method, self._url, data=body or None, headers=headers, allow_redirects=False
            )
        except asyncio.CancelledError:
            self._abandon()
            raise
        self._chunks, self._is_guarded_stream = self._read(self._reply), False
        return self._reply

    def _read_request(self, _instance: None, _args: Arguments, _kwargs: Keywords) -> Request | None:
        headers, request = self._incoming.headers, self._request
        if SEEN_HEADER in headers:
            return None
        if isinstance(request.body, bytes) and (decompress := decompressor(headers.get("content-encoding"))):
            with suppress(Exception):  # a damaged body is the upstream's to refuse
                request.body = b"".join(decompress(request.body))
        return request

    def _watch(self, request: Request, reply: ClientResponse) -> None:
        """Put the reply's body through the relay."""
        relay = request.relay
        if not relay.exchange.read_head(reply.status, reply.headers):
            return
        decompress = decompressor(encoding := reply.headers.get("content-encoding", "identity"))
        is_guarded, is_plain = relay.exchange.is_guarded and reply.status == 200, encoding == "identity"
        if is_guarded and reply.content_type in _STREAM_TYPES and (is_plain or decompress):
            self._guard_as_stream()
        else:
            relay.decompress_with(decompress)
        if self._is_guarded_stream or (is_guarded and is_plain):
            self._chunks = self._whole_events(self._chunks, decompress)
        relay.source = self._chunks
        self._chunks = relay.pass_on_async(self._chunks)

    def _guard_as_stream(self) -> None:
        self._is_guarded_stream = True
        self._keeping_alive = self._keeping_alive or asyncio.create_task(self._keep_alive(self._reply))

    async def _whole_events(self, chunks: AsyncIterator[bytes], decompress: Decompress | None) -> AsyncIterator[bytes]:
        """Give a stream plain and in whole events, so that a keep-alive or an error can follow any chunk."""
        unfinished, is_first = bytearray(), True
        async for chunk in chunks:
            if is_first and chunk.lstrip().startswith(_EVENT_STARTS):  # some servers mislabel their streams
                self._guard_as_stream()
            start, is_first = max(len(unfinished) - 2, 0), False  # an event's end may lie across two chunks
            unfinished += b"".join(decompress(chunk)) if decompress else chunk
            ends = [found + len(end) for end in _EVENT_ENDS if (found := unfinished.rfind(end, start)) >= 0]
            may_wait = self._is_guarded_stream and len(unfinished) <= LARGEST_EVENT
            if size := max(ends, default=0) if may_wait else len(unfinished):
                yield bytes(unfinished[:size])
                del unfinished[:size]
        if unfinished:
            yield bytes(unfinished)

    async def _read(self, reply: ClientResponse) -> AsyncIterator[bytes]:
        try:
            while chunk := await reply.content.readany():
                self._heard_at = monotonic()
                yield chunk
        except ClientError:
            # Once a connection has broken, aiohttp's public reads withhold the bytes that came before.
            yield reply.content._read_nowait(-1)
            raise
        except asyncio.CancelledError:
            self._abandon()
            raise

    async def _pass_back(self) -> web.StreamResponse:
        reply, relay = self._reply, self._request.relay
        if self._keeping_alive is not None and not self._is_guarded_stream:  # a further attempt has given no stream
            self._keeping_alive.cancel()
            if self._response is not None:
                reason = f"A further attempt got the status {reply.status}, and no stream."
                return await self._fail(Failure(502, UPSTREAM_FAILED, reason), as_event=True)
        # Under a guard a document's head waits with its body, so that a cut can still be a status.
        if relay is None or not relay.exchange.is_guarded or self._is_guarded_stream:
            await self._write(b"")
        async for chunk in self._chunks:
            # The call is judged and recorded before the client has its last byte.
            if reply.content.at_eof():
                chunk += b"".join([rest async for rest in self._chunks])
            await self._write(chunk)
        return await self._write(b"")

    async def _write(self, data: bytes, held_stream: ClientResponse | None = None) -> web.StreamResponse:
        """Send the head if that has not been done, and then the data. This waits while the client is not reading."""
        if self._response is None:
            reply, is_changed = held_stream or self._reply, held_stream or self._is_guarded_stream
            headers = reply_headers(reply.headers, without=("content-length", "content-encoding") if is_changed else ())
            self._response = web.StreamResponse(status=reply.status, reason=reply.reason, headers=headers)
            await self._response.prepare(self._incoming)
        if data:
            self._has_written = True
            await self._response.write(data)
        return self._response

    async def _keep_alive(self, first_reply: ClientResponse) -> None:
        """Fill the silences that are of our making."""
        filler = api_of(self._incoming.path, self._incoming.headers).keep_alive
        with suppress(ConnectionError):
            while True:
                self._has_written = False
                await asyncio.sleep(KEEP_ALIVE_SECONDS)
                relay = self._request.relay
                is_holding = relay.held or relay.exchange.is_held or self._request.is_being_sent
                if is_holding and not self._has_written and monotonic() - self._heard_at < _STALL_SECONDS:
                    await self._write(filler, first_reply)

    async def _fail(self, failure: Failure, as_event: bool = False) -> web.StreamResponse:
        if self._response is None:
            return failure.response(self._incoming)
        api = api_of(self._incoming.path, self._incoming.headers)
        if as_event and api.error_event is not None:
            await asyncio.sleep(_PAUSE_SECONDS)
            with suppress(ConnectionError):
                await self._response.write(b"".join(api.error_event % encode(each) for each in failure.events(api)))
        elif (transport := self._incoming.transport) is not None:
            transport.close()  # a body that ended in good order would pass for a whole one
        return self._response

    def _close(self) -> None:
        self._abandon()
        if self._keeping_alive is not None:
            self._keeping_alive.cancel()
        if hasattr(self, "_reply"):
            self._reply.release()  # this closes a connection whose reply has not ended, which cancels the call
        # These refer back to this object, and would keep the request's body until the next garbage collection.
        self._keeping_alive = self._request.mending = self._request.relay = None
        vars(self).pop("_chunks", None)

    def _abandon(self) -> None:
        """If the call is still open, the client has gone away."""
        if self._request.relay is not None:
            self._request.relay.exchange.abandon()


def _read_headers(_instance: None, args: Arguments, _kwargs: Keywords) -> Any:
    return args[1].items()


def _rewrite(_instance: None, args: Arguments, _kwargs: Keywords, body: bytes, changed: dict[str, str]) -> Any:
    headers = args[1].copy()
    headers.update(changed | {"content-length": str(len(body))})
    headers.popall("content-encoding", None)
    return (body, headers), {}
