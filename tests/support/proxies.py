"""Start `finish-reason proxy` as a user does, and talk to it without a client that tidies anything up."""

import http.client
import json
import re
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from .programs import environment, finish_reason

CHAT = "/v1/chat/completions"


def chat(scenario="stop", **others):
    messages = [{"role": "user", "content": f"scenario:{scenario}"}]
    return json.dumps({"model": "gpt-test", "messages": messages, "max_tokens": 64, **others}).encode()


def records_in(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.01)
    return result


@contextmanager
def sent(url, target=CHAT, body=None, headers=(), method="POST"):
    """Give the response, with its body unread. Only `Host` and `Content-Length` are added, where they are missing."""
    headers = list(dict(headers).items() if isinstance(headers, dict) else headers)
    names = {name.lower() for name, _ in headers}
    with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=60)) as connection:
        connection.putrequest(method, target, skip_host="host" in names, skip_accept_encoding=True)
        if isinstance(body, bytes) and "content-length" not in names:
            headers.append(("Content-Length", str(len(body))))
        for header in headers:
            connection.putheader(*header)
        connection.endheaders(body, encode_chunked="transfer-encoding" in names)
        with connection.getresponse() as response:
            yield response


def fetch(*args, **kwargs):
    with sent(*args, **kwargs) as response:
        response.body = response.read()
        return response


class Proxy(NamedTuple):
    url: str
    process: subprocess.Popen
    audit: Path
    greeting: str

    def records(self, count=0):
        eventually(lambda: self.audit.read_text().count("\n") >= count)
        return records_in(self.audit)

    def megabytes(self):
        return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024


@contextmanager
def proxying(upstream, audit, *options, expect_words="", **variables):
    """At the end it must stop in good order, having said nothing after its first line but the expected words."""
    arguments = finish_reason("proxy", "--upstream", upstream, "--port", 0, "--audit", audit, *options)
    with subprocess.Popen(arguments, env=environment(**variables), stderr=subprocess.PIPE, text=True) as process:
        try:
            greeting = process.stderr.readline()
            found = re.search(r"listening on (\S+)", greeting)
            assert found, greeting + process.stderr.read()
            yield Proxy(found[1], process, audit, greeting)
            process.terminate()
            said = process.stderr.read()
            assert process.wait() == 0
            assert expect_words in said if expect_words else not said, said
        finally:
            process.kill()
