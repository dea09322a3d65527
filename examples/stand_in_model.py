"""A stand-in for a model, for trying the manual with no key. It needs nothing but Python.

It serves OpenAI's chat completions, whole and streamed, on this machine only. Each prompt has a reply of its own
length, the same every time, in which a word is a token. A lower cap cuts that reply, as it would a real model's.
Where the request offers tools, the reply is a call to the first.
"""

import argparse
import json
import math
import random
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import NormalDist
from typing import Any

Json = dict[str, Any]

WORDS = ("the", "report", "says", "that", "sales", "rose", "and", "costs", "fell", "in", "each", "quarter")
# Real replies' lengths are roughly log-normal. These have a median of 200 tokens.
LOG_LENGTHS = NormalDist(math.log(200), 0.5)
SHORTEST = 80


def complete(request: Json) -> Json:
    prompt = " ".join(str(message.get("content")) for message in request["messages"])
    chance = random.Random(prompt)
    wanted = max(SHORTEST, round(math.exp(LOG_LENGTHS.inv_cdf(chance.random()))))
    cap = request.get("max_completion_tokens") or request.get("max_tokens") or math.inf
    is_cut, length = wanted >= cap, min(wanted, cap)
    text = " ".join(chance.choices(WORDS, k=length))
    if tools := request.get("tools"):
        arguments = '{"text": "' + text + ("" if is_cut else '"}')
        function = {"name": tools[0]["function"]["name"], "arguments": arguments}
        call = {"index": 0, "id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
        message, reason = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    else:
        message, reason = {"role": "assistant", "content": text}, "stop"
    read = len(prompt.split())
    return {
        "id": f"chatcmpl-{uuid.uuid4().hex}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.get("model"),
        "choices": [{"index": 0, "message": message, "finish_reason": "length" if is_cut else reason}],
        "usage": {"prompt_tokens": read, "completion_tokens": length, "total_tokens": read + length},
    }


def events(reply: Json) -> Iterator[str]:
    """Give a reply as a stream does: its content, then its reason, then its counts."""
    choice, chunk = reply["choices"][0], reply | {"object": "chat.completion.chunk", "usage": None}
    yield json.dumps(chunk | {"choices": [{"index": 0, "delta": choice["message"], "finish_reason": None}]})
    yield json.dumps(chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]})
    yield json.dumps(chunk | {"choices": [], "usage": reply["usage"]})
    yield "[DONE]"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.path.endswith("/chat/completions"):
            return self.refuse(404, "The stand-in serves only /v1/chat/completions.")
        try:
            request = json.loads(body)
            reply = complete(request)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            return self.refuse(400, f"This is not a chat completion request: {error!r}")
        if request.get("stream"):
            self.answer(200, "text/event-stream", "".join(f"data: {event}\n\n" for event in events(reply)))
        else:
            self.answer(200, "application/json", json.dumps(reply))

    def refuse(self, status: int, message: str) -> None:
        self.answer(status, "application/json", json.dumps({"error": {"message": message}}))

    def answer(self, status: int, content_type: str, text: str) -> None:
        body = text.encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """Stay quiet, since the tutorial makes hundreds of calls."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=8765, help="the port, or 0 for any free one (default: 8765)")
    port = parser.parse_args().port
    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    except OSError as error:
        parser.error(f"cannot listen on port {port} ({error.strerror}); choose another with --port")
    with server, suppress(KeyboardInterrupt):
        print(f"The stand-in model is at http://127.0.0.1:{server.server_port}/v1", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
