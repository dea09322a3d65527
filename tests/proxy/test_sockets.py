"""WebSockets through the proxy."""

import json
import socket
import threading

import openai
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from support import mock_provider, mock_sockets
from support.proxies import eventually, proxying, sent


def talk(connection):
    if "echo" not in connection.request.path:
        return mock_sockets.answer(connection)
    connection.send(json.dumps([connection.request.path, connection.request.headers.get("Authorization")]))
    threading.Thread(target=note_closing, args=[connection]).start()
    for message in connection:
        if message == "close":
            connection.close(4001, "that will do")
        elif message == "break":
            connection.socket.shutdown(socket.SHUT_RDWR)
        else:
            connection.send(message)


def note_closing(connection):
    eventually(lambda: connection.close_code)
    closings.append((connection.close_code, connection.close_reason))


closings = []


@pytest.fixture(scope="module")
def origin():
    with mock_sockets.serving(talk) as url:
        yield url.removesuffix("/v1")


@pytest.fixture
def start(origin, tmp_path):
    return lambda *options: proxying(origin, tmp_path / "a.jsonl", *options)


def ask(connection, scenario):
    connection.send({"type": "response.create", "model": "m", "input": f"scenario:{scenario}", "max_output_tokens": 64})
    for event in connection:
        if event.type in ("response.completed", "response.incomplete", "error"):
            return event


def test_messages_and_closings_are_passed_on(start):
    with start() as proxy:
        url = proxy.url.replace("http", "ws") + "/echo?a=%20"
        with connect(url, additional_headers={"Authorization": "key"}, max_size=None) as connection:
            assert json.loads(connection.recv()) == ["/echo?a=%20", "key"]
            for message in ("naïve", b"\x00\xff", "x" * 6_000_000):
                connection.send(message)
                assert connection.recv() == message
            connection.close(4002, "bye")
        eventually(lambda: (4002, "bye") in closings)
        for word, closing in (("close", (4001, "that will do")), ("break", (1006, ""))):
            with connect(url) as connection, pytest.raises(ConnectionClosed):
                connection.send(word)
                list(connection)
            assert (connection.close_code, connection.close_reason) == closing
        assert proxy.records() == []


def test_each_response_is_recorded_and_an_idle_connection_does_not_delay_the_stop(start):
    with start("--slot", "coder", "--grace", 1000) as proxy:
        with openai.OpenAI(
            base_url=proxy.url + "/v1", websocket_base_url=proxy.url.replace("http", "ws") + "/v1"
        ).responses.connect() as connection:
            assert [ask(connection, each).type for each in ("stop", "length")] == [
                "response.completed",
                "response.incomplete",
            ]
            proxy.process.terminate()
            proxy.process.wait(60)
        assert [(record["model_slot"], record["truncated"]) for record in proxy.records()] == [
            ("coder", False),
            ("coder", True),
        ]


def test_under_a_guard_a_cut_is_an_error_event_and_the_connection_goes_on(start):
    with start("--on-cut", "raise") as proxy:
        with openai.OpenAI(
            websocket_base_url=proxy.url.replace("http", "ws") + "/v1"
        ).responses.connect() as connection:
            assert ask(connection, "tool_cut").to_dict(warnings=False)["error"]["code"] == "truncated_reply"
            assert ask(connection, "stop").type == "response.completed"
            assert "dropped" in ask(connection, "dropped").to_dict(warnings=False)["error"]["message"]
        assert len(proxy.records(3)) == 3


def test_a_refused_handshake_is_passed_back_and_a_redirect_is_not_followed(tmp_path):
    paths = []

    class Handler(mock_provider.Handler):
        def do_GET(self):
            paths.append(self.path)
            self.start_reply(int(self.path[1:]), {"Location": "/200", "Content-Length": "2"})
            self.wfile.write(b"no")

    upgrade = {"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Version": "13"}
    with mock_provider.serving(Handler) as url, proxying(url, tmp_path / "a.jsonl") as proxy:
        for status in (401, 307):
            with sent(proxy.url, f"/{status}", None, upgrade | {"Sec-WebSocket-Key": "A" * 22 + "=="}, "GET") as reply:
                assert (reply.status, reply.getheader("location"), reply.read()) == (status, "/200", b"no")
    assert paths == ["/401", "/307"]
    with proxying("http://127.0.0.1:1", tmp_path / "a.jsonl") as proxy, pytest.raises(InvalidStatus, match="502"):
        connect(proxy.url.replace("http", "ws"))
