"""A client cannot tell that the proxy is there, and nothing can turn it to another use."""

import gzip
import http.client
import json
import random
import shutil
import signal
import socket
import ssl
import sys
import threading
import zlib
from contextlib import suppress
from itertools import pairwise

import brotli
import pytest

from support import mock_provider
from support.mock_provider import Reply, chat_body, chat_events, sse
from support.programs import finish_reason, run
from support.proxies import CHAT, chat, eventually, fetch, proxying, sent

GUARDS = [(), ("--on-cut", "raise"), ("--on-cut", "retry", "--max-cap", "4096")]
REQUEST = {"model": "gpt-test", "stream_options": {"include_usage": True}}
JSON, EVENTS = "application/json", "text/event-stream"


def events(scenario="stop"):
    return [*sse(chat_events(REQUEST, [Reply.load(scenario)])), b"data: [DONE]\n\n"]


def raw(status, headers, body=b""):
    def step(handler):
        head = "".join(f"{name}: {value}\r\n" for name, value in [*headers, ("Content-Length", len(body))])
        handler.wfile.write(f"HTTP/1.1 {status}\r\n{head}\r\n".encode() + body)

    return step


class Echo(mock_provider.Handler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = {"method": self.command, "target": self.requestline.split()[1], "headers": self.headers.items()}
        seen = json.dumps(request | {"crc": zlib.crc32(body)}).encode()
        self.start_reply(200, {"Content-Length": str(len(seen)), "Set-Cookie": "session=theirs"})
        self.wfile.write(b"" if self.command == "HEAD" else seen)

    do_GET = do_POST = do_PUT = do_DELETE = do_PATCH = do_OPTIONS = do_HEAD = answer


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    with mock_provider.serving(Echo) as url, proxying(url, tmp_path_factory.mktemp("echo") / "a.jsonl") as proxy:
        yield url, proxy


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "DELETE", "PATCH", "OPTIONS"])
@pytest.mark.parametrize(
    "target", ["/", "/a%2Fb/%0A/../c?x=%20&y=+&x", "//other.invalid/path", "/@other.invalid", "/\\other.invalid/..;/"]
)
def test_the_upstream_gets_the_request_that_the_client_sent(echo, method, target):
    url, proxy = echo
    headers = [("Authorization", "Bearer key"), ("X-Twice", "1"), ("X-Twice", "2"), ("X-Forwarded-Host", "x.invalid")]
    headers.append(("X-Long", "x" * 20_000))
    body = None if method in ("GET", "OPTIONS") else random.Random(target).randbytes(300_000)
    direct, passed = (json.loads(fetch(each, target, body, headers, method).body) for each in (url, proxy.url))
    assert sorted(passed.pop("headers")) == sorted(direct.pop("headers"))
    assert passed == direct
    assert proxy.records() == []


def test_headers_for_one_hop_and_for_us_are_not_passed_on(echo):
    headers = {"Connection": "X-Hop", "X-Hop": "1", "Proxy-Authorization": "secret", "X-Finish-Reason-Slot": "coder"}
    assert [name for name, _ in json.loads(fetch(echo[1].url, "/", None, headers, "GET").body)["headers"]] == ["Host"]


def test_a_reply_to_head_keeps_its_length(echo):
    direct, passed = (fetch(url, "/", method="HEAD") for url in (echo[0], echo[1].url))
    assert (passed.body, passed.getheader("content-length")) == (b"", direct.getheader("content-length"))


def test_an_upload_is_passed_on_as_it_comes_at_any_size(echo):
    proxy, block = echo[1], bytes(2**20)
    before = proxy.megabytes()
    headers = {"Content-Type": "multipart/form-data; boundary=x", "Content-Length": str(130 * len(block))}
    assert json.loads(fetch(proxy.url, "/v1/files", iter([block] * 130), headers).body)["crc"] == zlib.crc32(
        block * 130
    )
    assert proxy.megabytes() < before + 30


def test_the_upstreams_path_comes_before_the_requests(echo, tmp_path):
    with proxying(echo[0] + "/openai/", tmp_path / "a.jsonl") as proxy:
        assert json.loads(fetch(proxy.url, "/v1/models?a=b", method="GET").body)["target"] == "/openai/v1/models?a=b"


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_a_certificate_is_checked_against_the_authorities_that_the_command_would_trust(tmp_path):
    names = [
        "-subj",
        "/CN=test",
        "-addext",
        "subjectAltName=IP:127.0.0.1",
        "-addext",
        "keyUsage=digitalSignature,keyCertSign",
    ]
    run(
        ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key", "-out", "cert", *names], tmp_path
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")

    class Secure(mock_provider.Handler):
        def setup(self):
            with suppress(OSError):
                self.request = context.wrap_socket(self.request.dup(), server_side=True)
            super().setup()

    with mock_provider.serving(Secure) as url:
        for variables, status in (({}, 502), ({"NODE_EXTRA_CA_CERTS": tmp_path / "cert"}, 200)):
            with proxying(url.replace("http", "https"), tmp_path / "a.jsonl", **variables) as proxy:
                assert fetch(proxy.url, CHAT, chat()).status == status


@pytest.mark.parametrize(("name", "scheme"), [("http_proxy", "http://"), ("http_proxy", ""), ("ALL_PROXY", "http://")])
def test_the_networks_proxy_is_used_and_no_key_of_the_users_is(echo, tmp_path, name, scheme):
    variables = {name: echo[0].replace("http://", scheme), "no_proxy": ""}
    (netrc := tmp_path / "netrc").write_text("default login someone password secret\n")
    with proxying("http://127.0.0.1:1", tmp_path / "a.jsonl", NETRC=netrc, **variables) as proxy:
        seen = json.loads(fetch(proxy.url, "/v1/models", method="GET").body)
    assert seen["target"] == "http://127.0.0.1:1/v1/models"
    assert [name for name, _ in seen["headers"]] == ["Host"]


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize("status", ["200 Fine", "429 Too Many Requests", "503 Later"])
@pytest.mark.parametrize("encoding", [None, "gzip", "br"])
def test_the_client_gets_the_reply_that_the_upstream_sent(upstream, proxy_with, guard, status, encoding):
    body = json.dumps(chat_body(REQUEST, [Reply.load("stop")]), indent=1).encode()
    body = {None: bytes, "gzip": gzip.compress, "br": brotli.compress}[encoding](body)
    headers = [("Date", "Mon, 04 Jan 2027 00:00:00 GMT"), ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")]
    headers += [("Content-Type", JSON), ("Content-Encoding", encoding)] if encoding else []
    upstream.next(raw(status, headers, body))
    reply = fetch((proxy := proxy_with(*guard)).url, CHAT, chat())
    assert (f"{reply.status} {reply.reason}", reply.body) == (status, body)
    assert reply.getheaders() == [*headers, ("Content-Length", str(len(body)))]
    [record] = proxy.records()
    assert (record["finish_reason"], record["output_tokens"]) == (
        ("stop", 12) if "200" in status else ("unknown", None)
    )


@pytest.mark.parametrize("guard", GUARDS[:2])
def test_a_stream_keeps_its_pace(upstream, proxy_with, guard):
    chunks, taken = events(), threading.Semaphore(0)

    def paced():
        for number, chunk in enumerate(chunks):
            assert number > 2 or taken.acquire(timeout=30)
            yield chunk

    upstream.next(lambda handler: handler.send_stream(paced()))
    with sent(proxy_with(*guard).url, CHAT, chat(stream=True)) as reply:  # the head comes before any chunk
        for chunk in chunks[:3]:
            taken.release()
            assert reply.read(len(chunk)) == chunk
        assert reply.read() == b"".join(chunks[3:])


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize("seed", range(4))
def test_a_whole_stream_has_the_same_bytes_however_it_is_chunked(upstream, proxy_with, guard, seed):
    choices, body = random.Random(seed), b"".join(events("tool_calls")).replace(b"\n", [b"\n", b"\r\n"][seed % 2])
    cuts = [0, *sorted(choices.sample(range(1, len(body)), 60)), len(body)]
    upstream.next(lambda handler: handler.send_stream(body[a:b] for a, b in pairwise(cuts)))
    proxy = proxy_with(*guard)
    assert fetch(proxy.url, CHAT, chat(stream=True)).body == body
    assert [record["finish_reason"] for record in proxy.records()] == ["tool_calls"]


def test_a_compressed_request_is_read_and_passed_on_as_it_is(echo):
    body = gzip.compress(chat())
    assert json.loads(fetch(echo[1].url, CHAT, body, {"Content-Encoding": "gzip"}).body)["crc"] == zlib.crc32(body)
    damaged = body[:12] + b"not gzip"
    assert json.loads(fetch(echo[1].url, "/x", damaged, {"Content-Encoding": "gzip"}).body)["crc"] == zlib.crc32(
        damaged
    )


def test_a_stream_that_breaks_off_breaks_off_for_the_client(upstream, proxy):
    def break_off(handler):
        head = f"HTTP/1.1 200 OK\r\nContent-Type: {EVENTS}\r\nTransfer-Encoding: chunked\r\n\r\n".encode()
        handler.wfile.write(head + b"%x\r\n%s\r\n" % (len(start), start))
        handler.connection.shutdown(socket.SHUT_RDWR)

    start = b"".join(events()[:2])
    upstream.next(break_off)
    with pytest.raises(http.client.IncompleteRead) as caught:
        fetch(proxy.url, CHAT, chat(stream=True))
    assert caught.value.partial == start
    assert [record["error_type"] for record in proxy.records()] == ["ClientPayloadError"]


@pytest.mark.parametrize("guard", GUARDS)
@pytest.mark.parametrize("has_begun", [False, True])
def test_a_client_that_goes_away_cancels_the_call(upstream, proxy_with, guard, has_begun):
    is_waiting, is_cancelled = threading.Event(), threading.Event()

    def stall(handler):
        if has_begun:
            handler.start_reply(200, {"Content-Type": EVENTS})
            handler.wfile.write(events()[0])
        is_waiting.set()
        assert handler.connection.recv(1) == b""
        is_cancelled.set()

    upstream.next(stall)
    connection = http.client.HTTPConnection((proxy := proxy_with(*guard)).url.removeprefix("http://"))
    connection.request("POST", CHAT, chat(stream=True))
    assert is_waiting.wait(30)
    connection.close()
    assert is_cancelled.wait(30)
    [record] = proxy.records(1)
    assert (record["finish_reason"], record["error_type"], upstream.requests) == ("unknown", "abandoned", 1)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_slow_reader_holds_the_upstream_back(upstream, proxy):
    chunk, written = events()[1] * 500, []

    def flood():
        for _ in range(3000):
            written.append(len(chunk))
            yield chunk

    def has_stalled():
        before = len(written)
        threading.Event().wait(0.5)
        return len(written) == before

    upstream.next(lambda handler: handler.send_stream(flood()))
    before = proxy.megabytes()
    with sent(proxy.url, CHAT, chat(stream=True)):
        eventually(has_stalled)
        assert sum(written) < 40e6
        assert proxy.megabytes() < before + 20
    assert proxy.records(1)[0]["error_type"] == "abandoned"


def test_a_fault_of_ours_passes_the_traffic_on(upstream, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from otel_finish_reason.sources.replies.reader import ReplyReader\nReplyReader.read_bytes = None\n"
    )
    options = ("--on-cut", "raise")
    with proxying(upstream.url, tmp_path / "a.jsonl", *options, PYTHONPATH=tmp_path, expect_words="TypeError") as proxy:
        upstream.next(lambda handler: handler.send_stream(chunks), "prose")
        chunks = events()
        assert fetch(proxy.url, CHAT, chat(stream=True)).body == b"".join(chunks)
        assert json.loads(fetch(proxy.url, CHAT, chat()).body)["choices"]
        assert [record["error_type"] for record in proxy.records(2)] == ["unreadable_reply"] * 2


def test_a_redirect_is_the_clients_to_follow(upstream, proxy, echo):
    upstream.next(raw("307 Elsewhere", [("Location", echo[0] + CHAT)]))
    reply = fetch(proxy.url, CHAT, chat())
    assert (reply.status, reply.getheader("location"), proxy.records()) == (307, echo[0] + CHAT, [])


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost", "LOCALHOST:1", "127.0.0.1:8787", "[::1]:8787")),
        *((host, 403) for host in ("x.invalid", "127.0.0.1.x.invalid", "localhost.x.invalid", "x@localhost", "[", "")),
    ],
)
def test_on_loopback_a_foreign_host_is_refused(upstream, proxy, host, status):
    upstream.next()
    assert (fetch(proxy.url, CHAT, chat(), {"Host": host}).status, upstream.requests) == (status, int(status == 200))


def test_off_loopback_it_warns_and_answers_to_any_name(upstream, tmp_path):
    """No test listens on another address, so the proxy is only told that it does."""
    (tmp_path / "sitecustomize.py").write_text(
        "from otel_finish_reason.proxy import server\nserver.is_loopback = lambda listener: False\n"
    )
    upstream.next()
    with proxying(upstream.url, tmp_path / "a.jsonl", PYTHONPATH=tmp_path, expect_words="no authentication") as proxy:
        assert fetch(proxy.url, CHAT, chat(), {"Host": "proxy.invalid"}).status == 200


def test_it_is_no_forward_proxy(upstream, proxy, echo):
    upstream.next()
    assert fetch(proxy.url, echo[0] + CHAT, chat()).status == 400
    assert fetch(proxy.url, echo[0].removeprefix("http://"), method="CONNECT").status in (400, 404)
    assert upstream.requests == 0


def test_a_signed_request_is_refused_with_the_reason(upstream, proxy):
    upstream.next()
    reply = fetch(proxy.url, "/model/m/converse", chat(), {"Authorization": "AWS4-HMAC-SHA256 Signature=0"})
    assert (reply.status, upstream.requests) == (400, 0)
    assert "signed for its host" in json.loads(reply.body)["message"]


def test_a_request_that_is_too_large_is_refused_before_it_is_sent(upstream, proxy):
    reply = fetch(proxy.url, CHAT, None, {"Content-Length": str(2**27 + 1)})
    assert (reply.status, json.loads(reply.body)["error"]["code"]) == (413, "request_too_large")
    assert fetch(proxy.url, CHAT, iter([bytes(2**20)] * 129), {"Transfer-Encoding": "chunked"}).status == 413


def test_no_header_query_or_body_is_stored_or_logged(upstream, tmp_path):
    with proxying(upstream.url, tmp_path / "a.jsonl") as proxy:  # it fails the test if the proxy says anything
        upstream.next("cut prose", lambda handler: handler.connection.shutdown(socket.SHUT_RDWR))
        for status in (200, 502):
            reply = fetch(proxy.url, CHAT + "?key=SECRET", chat(user="SECRET"), {"Authorization": "SECRET"})
            assert (reply.status, b"SECRET" in reply.body) == (status, False)
        with socket.create_connection(("127.0.0.1", proxy.url.rpartition(":")[2])) as connection:
            connection.sendall(b"GET /?key=SECRET HTTP/1.1\r\nSECRET is no header\r\n\r\n")
            assert b" 400 " in connection.recv(100)
        assert len(proxy.records(2)) == 2
    assert "SECRET" not in proxy.audit.read_text()


def test_slots_come_from_a_header_a_model_or_the_option(upstream, proxy_with):
    proxy = proxy_with("--slot", "rest", "--map-slot", "gpt-*=coder")
    upstream.next()
    fetch(proxy.url, CHAT, chat(), {"X-Finish-Reason-Slot": "mine", "X-Finish-Reason-Run": "nightly"})
    fetch(proxy.url, CHAT, chat())
    fetch(proxy.url, CHAT, chat(model="other"))
    records = proxy.records()
    assert [record["model_slot"] for record in records] == ["mine", "coder", "rest"]
    assert [record["parent_run_id"] == "nightly" for record in records] == [True, False, False]
    assert records[2]["labels"] == {"gen_ai.request.model": "other"}


@pytest.mark.parametrize("ending", ["finishes", "is given up", "has a second signal"])
def test_sigterm_lets_an_open_call_finish(upstream, tmp_path, ending):
    chunks, may_go_on = events("length"), threading.Event()

    def slow():
        yield chunks[0]
        may_go_on.wait(60)
        yield from chunks[1:]

    def refuses():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(proxy.url.rpartition(":")[2]))) != 0

    upstream.next(lambda handler: handler.send_stream(slow()))
    with (
        proxying(upstream.url, tmp_path / "a.jsonl", "--grace", 0.2 if ending == "is given up" else 100) as proxy,
        sent(proxy.url, CHAT, chat(stream=True)) as reply,
    ):
        proxy.process.terminate()
        eventually(refuses)
        if ending == "finishes":
            may_go_on.set()
            assert reply.read() == b"".join(chunks)
        else:
            if ending == "has a second signal":
                proxy.process.send_signal(signal.SIGINT)
            with pytest.raises(http.client.IncompleteRead):
                reply.read()
        assert proxy.process.wait(30) == 0
    may_go_on.set()
    [record] = proxy.records()
    assert (record["truncated"], record.get("error_type")) == (
        (True, None) if ending == "finishes" else (False, "abandoned")
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--upstream", "api.example.invalid"], "not a URL"),
        (["--upstream", "https://user:SECRET@127.0.0.1:1"], "holds no key"),
        (["--upstream", "http://127.0.0.1:1/?key=SECRET"], "holds no key"),
        (["--upstream", "http://127.0.0.1:1", "--on-cut", "retry"], "needs --max-cap"),
        (["--upstream", "http://127.0.0.1:1", "--port", "0", "--audit", "no/folder/a"], "cannot open the audit file"),
    ],
)
def test_wrong_options_get_a_clear_error(options, words, tmp_path):
    said = run(finish_reason("proxy", *options), cwd=tmp_path, expect=1).stderr
    assert words in said
    assert "SECRET" not in said


@pytest.mark.parametrize("arguments", [("proxy", "--upstream", "http://127.0.0.1:1"), ("run", "--", "true")])
def test_without_the_extra_both_commands_say_what_to_install(arguments, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['aiohttp'] = None\n")
    assert 'pip install ".[proxy]"' in run(finish_reason(*arguments), expect=1, PYTHONPATH=tmp_path).stderr


def test_a_port_that_is_taken_gets_a_clear_error(upstream):
    arguments = finish_reason("proxy", "--upstream", upstream.url, "--port", upstream.url.rpartition(":")[2])
    assert "choose another --port" in run(arguments, expect=1).stderr
