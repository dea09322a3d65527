"""Time the proxy beside Portkey's gateway and LiteLLM's proxy, each in front of one upstream on loopback.

    python benchmarks/run.py proxy

It installs the peers with npm and uv, unless PORTKEY names the gateway's `start-server.js` and LITELLM the `litellm`
command. One client sends one request at a time on a connection that stays open.
"""

import http.client
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from timing import added, race, table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.mock_provider import Reply, chat_body, chat_events, encode, sse
from support.programs import finish_reason

EVENTS = 100
KEY = "sk-" + os.urandom(32).hex()  # LiteLLM's proxy does not start without one
OURS = {"ours": [], "ours, raise": ["--on-cut", "raise"], "ours, retry": ["--on-cut", "retry", "--max-cap", "9999"]}
# The gateway has no option for its address.
ON_LOOPBACK = """
const { Server } = require("node:net"), listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) { return listen.call(this, port, "127.0.0.1", rest.at(-1)); };
"""


def serve_upstream(port):
    """A provider that costs little, so that its own noise does not hide what a proxy adds."""
    from dataclasses import replace

    from aiohttp import web

    request = {"model": "gpt-4o-mini", "stream_options": {"include_usage": True}}
    reply = replace(Reply.load("stop"), text="sixteen letters " * EVENTS)
    whole, events = encode(chat_body(request, [reply])), [*sse(chat_events(request, [reply])), b"data: [DONE]\n\n"]

    async def answer(incoming):
        if not re.search(rb'"stream": ?true', await incoming.read()):
            return web.Response(body=whole, content_type="application/json")
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(incoming)
        for event in events:
            await response.write(event)
        return response

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    web.run_app(app, host="127.0.0.1", port=port, print=None, access_log=None)


def install_peers(folder):
    portkey, litellm = os.environ.get("PORTKEY"), os.environ.get("LITELLM")
    if not portkey:
        # With later releases of its server library, the gateway fails on every stream.
        (folder / "package.json").write_text(json.dumps({"overrides": {"@hono/node-server": "1.13.8"}}))
        subprocess.run(
            ["npm", "install", "--silent", "--ignore-scripts", "--prefix", folder, "@portkey-ai/gateway"], check=True
        )
    if not litellm:
        subprocess.run(["uv", "venv", "-q", folder / "litellm"], check=True)
        subprocess.run(["uv", "pip", "install", "-q", "--python", folder / "litellm", "litellm[proxy]"], check=True)
    return (
        portkey or folder / "node_modules/@portkey-ai/gateway/build/start-server.js",
        litellm or folder / "litellm/bin/litellm",
    )


def start(stack, *command):
    """Run a server on a free port, which `PORT` in its command stands for. Return the port and the process."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    quiet = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_TELEMETRY": "False", "OPENAI_API_KEY": KEY}
    quiet["LITELLM_MASTER_KEY"] = KEY
    arguments = [re.sub(r"\bPORT$", str(port), str(each)) for each in command]
    process = subprocess.Popen(arguments, env=os.environ | quiet, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    stack.enter_context(process)
    stack.callback(process.kill)
    while process.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return port, process
        time.sleep(0.1)
    sys.exit(f"{arguments} did not start")


def call(connection, body, headers):
    try:
        connection.request("POST", "/v1/chat/completions", body, headers)
        reply = connection.getresponse()
    except ConnectionError:  # a peer has closed an idle connection during another's turn
        connection.close()
        return call(connection, body, headers)
    assert reply.read().count(b"sixteen") == EVENTS, reply.status


def megabytes(process):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def seconds_until_run_starts():
    began = time.time()
    return float(subprocess.run(finish_reason("run", "date", "+%s.%N"), capture_output=True, check=True).stdout) - began


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        portkey, litellm = install_peers(folder)
        (folder / "loopback.cjs").write_text(ON_LOOPBACK)
        servers = {"bare": start(stack, sys.executable, __file__, "PORT")}
        upstream = f"http://127.0.0.1:{servers['bare'][0]}"
        for name, options in OURS.items():
            command = finish_reason("proxy", "--upstream", upstream, "--audit", folder / "audit.jsonl", *options)
            servers[name] = start(stack, *command, "--port", "PORT")
        servers["Portkey"] = start(stack, "node", "-r", folder / "loopback.cjs", portkey, "--headless", "--port=PORT")
        model = ["--model", "openai/gpt-4o-mini", "--api_base", f"{upstream}/v1", "--telemetry", "False"]
        servers["LiteLLM"] = start(stack, litellm, *model, "--host", "127.0.0.1", "--port", "PORT")
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {KEY}"}
        headers |= {"x-portkey-provider": "openai", "x-portkey-custom-host": f"{upstream}/v1"}
        rows, proxies = [], list(servers)[1:]
        for is_streamed in (False, True):
            for size, turns in (("small", 1), ("100 KB", 100)):
                messages = [{"role": "user", "content": "Edit app.py. " * (1 if turns == 1 else 75)}] * turns
                body = json.dumps(
                    {"model": "gpt-4o-mini", "messages": messages, "max_tokens": 999, "stream": is_streamed}
                )
                connections = {
                    name: http.client.HTTPConnection("127.0.0.1", port) for name, (port, _) in servers.items()
                }
                calls = {name: partial(call, each, body.encode(), headers) for name, each in connections.items()}
                race(
                    {name: calls[name] for name in calls if name != "LiteLLM"}, 30 if is_streamed else 300, rounds=0
                )  # warm-up
                times = race(calls, 4 if is_streamed else 20, rounds=15)
                ms = {name: added(times, name) / 1000 for name in proxies}
                share = f"{ms['ours'] / min(ms['Portkey'], ms['LiteLLM']):.0%}"
                rows.append([f"{EVENTS} events" if is_streamed else "Whole", size, *ms.values(), share])
        rows.append(["Peak memory, MB", "", *(megabytes(servers[name][1]) for name in proxies), ""])
        table("Milliseconds added to a call", ["Reply", "Request", *proxies, "Ours, of the faster peer's"], rows)
    print(f"\n`run` starts its command after {statistics.median(seconds_until_run_starts() for _ in range(9)):.2f} s")


if __name__ == "__main__":
    serve_upstream(int(sys.argv[1])) if sys.argv[1:] else main()
