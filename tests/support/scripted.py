"""A provider that gives one scripted reply and then natural endings, and counts the requests that it gets."""

from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

from . import mock_provider
from .mock_provider import Reply

REPLIES = {
    "whole call": Reply.load("tool_calls"),
    "cut call": Reply.load("tool_cut"),
    # The server says that the model asked for a tool, and only the count shows the cut.
    "mislabelled cut call": replace(Reply.load("tool_cut"), reason="tool_calls", tool_cut=False),
    "cut prose": Reply.load("length"),
    "prose": Reply.load("stop"),
}


@contextmanager
def serving():
    """Give the server's `url`, its count of `requests`, and `next(name)` to script a reply and reset the count."""
    server = SimpleNamespace(requests=0, reply=REPLIES["prose"])

    def script(name):
        server.requests, server.reply = 0, REPLIES[name]

    class Handler(mock_provider.Handler):
        def generate(self, path, request, _):
            server.requests += 1
            reply = server.reply if server.requests == 1 else REPLIES["prose"]
            if "enerateContent" in path:  # Gemini sends a call whole or not at all, and only a whole one could run
                reply = replace(reply, tool_cut=False)
            super().generate(path, request, [reply])

    with mock_provider.serving(Handler) as url:
        server.url, server.next = url, script
        yield server
