"""What the proxy itself says to a client, in the shape of the API that the client speaks."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from aiohttp import web
from msgspec.json import encode

CUT = "truncated_reply"
UPSTREAM_FAILED = "upstream_failed"


class Api(NamedTuple):
    name: str
    paths: re.Pattern[str]
    error_event: bytes | None
    """The frame around an error in a stream. None: its SDKs raise for no event, so the connection is broken off."""
    keep_alive: bytes
    """What can stand between two events and mean nothing."""


_EVENT, _COMMENT = b"\nevent: error\ndata: %b\n\n", b": keep-alive\n\n"
_ANTHROPIC = Api("anthropic", re.compile(r"/v1/(?:messages|complete)$|[rR]awPredict$"), _EVENT, _COMMENT)
RESPONSES = Api("openai", re.compile(r"/responses$"), _EVENT, _COMMENT)
_APIS = (
    Api("openai", re.compile(r"/completions$"), _EVENT, _COMMENT),
    RESPONSES,
    _ANTHROPIC,
    Api("gemini", re.compile(r"/interactions\b"), None, b"\n"),
    Api("gemini", re.compile(r"/v1(?:beta|alpha)\d?/|:\w+$"), b"\n%b\n", b"\n"),  # its errors come bare
    Api("ollama", re.compile(r"/api/[a-z]+$"), b"%b\n", b" "),  # its SDK parses empty lines
    Api("cohere or bedrock", re.compile(r"/v[12]/chat$|/model/.+/(?:converse|invoke)[a-z-]*$"), None, b"\n"),
    Api("openai", re.compile(""), None, b"\n"),
)


def api_of(path: str, headers: Mapping[str, str]) -> Api:
    if "anthropic-version" in headers and not path.endswith("/completions"):
        return _ANTHROPIC
    return next(api for api in _APIS if api.paths.search(path))


class Failure(NamedTuple):
    status: int
    code: str
    reason: str

    def body(self, api: Api) -> dict[str, Any]:
        message = f"finish-reason: {self.reason}"
        kind = "api_error" if self.status >= 500 else "invalid_request_error"
        if api.name == "gemini":
            status = "UNAVAILABLE" if self.status >= 500 else "FAILED_PRECONDITION"
            return {"error": {"code": self.status, "message": message, "status": status}}
        if api.name == "ollama":
            return {"error": message}
        if api.name == "cohere or bedrock":
            return {"message": message}
        error = {"message": message, "type": kind, "param": None, "code": self.code}
        return {"type": "error", "error": error} if api is _ANTHROPIC else {"error": error}

    def events(self, api: Api) -> list[dict[str, Any]]:
        body = self.body(api)
        if api is not RESPONSES:
            return [body]
        # The SDKs raise for the first. Codex reads only the second, and asks again unless it has one of a few codes.
        code = "invalid_prompt" if self.code == CUT else "server_error"
        failed = {"object": "response", "status": "failed", "error": body["error"] | {"code": code}}
        return [
            body["error"] | body | {"type": "error", "status": self.status},
            {"type": "response.failed", "response": failed},
        ]

    def response(self, request: web.Request) -> web.Response:
        # OpenAI's and Anthropic's SDKs obey this header. An upstream that was down may be worth another try.
        headers = {} if self.status >= 500 else {"x-should-retry": "false"}
        body = encode(self.body(api_of(request.path, request.headers)))
        return web.Response(status=self.status, headers=headers, body=body, content_type="application/json")


def upstream_failure(error: BaseException) -> Failure:
    """An exception's message may quote the URL, with a key in its query, so only its class is named."""
    return Failure(502, UPSTREAM_FAILED, f"The upstream gave no reply ({type(error).__name__}).")
