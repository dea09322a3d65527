"""Pass one WebSocket on, message by message."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress

from aiohttp import ClientError, ClientHandlerType, ClientRequest, ClientResponse, ClientWebSocketResponse, web
from aiohttp import WSCloseCode as Code
from aiohttp import WSMsgType as Kind
from msgspec.json import encode

from ..providers.values import fields, parse
from ..recording.guard import TruncatedReply
from ..sources.replies.conversation import Conversation, conversation_at, safely
from ..sources.replies.framing import LARGEST_EVENT
from .errors import CUT, RESPONSES, Failure, upstream_failure
from .upstream import Upstream, end_to_end, reply_headers

Socket = web.WebSocketResponse | ClientWebSocketResponse

# Each side has a handshake of its own.
_HANDSHAKE = [f"sec-websocket-{name}" for name in ("accept", "extensions", "key", "protocol", "version")]


async def pass_socket_on(upstream: Upstream, incoming: web.Request) -> web.StreamResponse:
    answer = web.Response()

    async def take_handshake(request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        """aiohttp would follow a redirect to any host, and would drop a refusal's body."""
        nonlocal answer
        reply = await send(request)
        answer = web.Response(status=reply.status, headers=reply_headers(reply.headers, without=_HANDSHAKE))
        if reply.status != 101:
            answer.body = await reply.read()
            raise ClientError
        return reply

    url, offered = upstream.url_of(incoming), incoming.headers.get("sec-websocket-protocol", "")
    headers, protocols = end_to_end(incoming.headers, without=_HANDSHAKE), offered.replace(",", " ").split()
    async with upstream.new_session(take_handshake) as session:
        try:
            server = await session.ws_connect(url, headers=headers, protocols=protocols, max_msg_size=LARGEST_EVENT)
        except (ClientError, OSError, asyncio.TimeoutError) as error:
            return upstream_failure(error).response(incoming) if answer.body is None else answer
        chosen = [server.protocol] if server.protocol else []
        client = web.WebSocketResponse(protocols=chosen, autoclose=False, compress=False, max_msg_size=LARGEST_EVENT)
        client.headers.extend(answer.headers)
        await client.prepare(incoming)
        if not await _talk(client, server, conversation_at(f"//{url.host}{url.raw_path_qs}")) and incoming.transport:
            incoming.transport.close()  # the upstream has broken off, and so do we
        return client


async def _talk(client: Socket, server: Socket, conversation: Conversation | None) -> bool:
    """Pass messages both ways until either side closes. Return whether that was in good order."""
    closing = asyncio.Lock()

    async def is_let_through(step: Callable[..., object], message: object) -> bool:
        try:
            if conversation is not None:
                safely(step, conversation, message)
            return True
        except TruncatedReply as cut:
            event = Failure(400, CUT, str(cut)).events(RESPONSES)[0]
            if isinstance(message, (str, bytes)) and (lane := fields(parse(message)).get("stream_id")):
                event["stream_id"] = lane
            await client.send_str(encode(event).decode())
            return False

    async def pass_on(source: Socket, sink: Socket) -> bool:
        step = Conversation.sending if source is client else Conversation.received
        with suppress(ConnectionError):
            while (message := await source.receive()).type in (Kind.TEXT, Kind.BINARY):
                if await is_let_through(step, message.data):
                    await (sink.send_str if message.type is Kind.TEXT else sink.send_bytes)(message.data)
            if closing.locked():  # the other direction is passing a closing on, and has its answer
                async with closing:
                    return True
            async with closing:
                is_in_order, code = message.type is Kind.CLOSE, message.data or Code.OK
                if source is server:
                    error = None if is_in_order and code in (Code.OK, Code.GOING_AWAY) else ConnectionResetError()
                    await is_let_through(Conversation.closed_by_server, error)
                for side in (sink, source) if is_in_order else ():
                    await side.close(code=code, message=(message.extra or "").encode())
                return is_in_order
        return False

    directions = [asyncio.create_task(pass_on(client, server)), asyncio.create_task(pass_on(server, client))]
    try:
        return await next(asyncio.as_completed(directions))
    finally:
        for direction in directions:
            direction.cancel()
        if conversation is not None:
            conversation.closed_by_client()
