"""Programs that know nothing of us, through both commands."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.programs import finish_reason, run
from support.proxies import records_in

SCRIPT = """
import os, sys, openai
options = dict(model=os.environ["MODEL"], max_tokens=64, messages=[{"role": "user", "content": "Edit app.py."}])
try:
    reply = openai.OpenAI().chat.completions.create(**options, stream=sys.argv[1] == "streamed")
    for each in reply if sys.argv[1] == "streamed" else [reply]:
        print(each.to_json(indent=None))
except Exception as error:
    print("raised", error)
"""
CURL = """
stream=$([ "$1" = streamed ] && echo true || echo false)
curl -sS "$OPENAI_BASE_URL/chat/completions" \
    -d '{"model": "'$MODEL'", "max_tokens": 64, "stream": '$stream', "messages": []}'
"""
MODES = {"record": (), "raise": ("--on-cut", "raise"), "retry": ("--on-cut", "retry", "--max-cap", "4096")}


@pytest.fixture(scope="module")
def node_folder(tmp_path_factory):
    if not os.environ.get("FINISH_REASON_INSTALL_LIBRARIES"):
        pytest.skip("set FINISH_REASON_INSTALL_LIBRARIES=1 to install Node's SDKs with npm")
    folder = shutil.copytree(Path(__file__).with_name("node"), tmp_path_factory.mktemp("node") / "clients")
    subprocess.run(["npm", "install", "--no-audit", "--no-fund", "--ignore-scripts"], cwd=folder, check=True)
    return folder


@pytest.fixture(params=["node openai", "node anthropic", "curl", "python"])
def program(request):
    if request.param == "python":
        return [sys.executable, "-c", SCRIPT]
    if request.param == "curl":
        return ["sh", "-c", CURL, "curl"] if shutil.which("curl") else pytest.skip("curl is not installed")
    return ["node", str(request.getfixturevalue("node_folder") / "call.mjs"), request.param.split()[1]]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("way", ["whole", "streamed"])
@pytest.mark.parametrize("command", ["proxy", "run"])
def test_a_program_is_recorded_stopped_and_mended(upstream, proxy_with, tmp_path, command, program, way, mode):
    upstream.next("cut call", "whole call")
    if command == "proxy":
        proxy = proxy_with(*MODES[mode])
        url, audit, arguments = proxy.url, proxy.audit, [*program, way]
    else:
        url, audit = upstream.url, tmp_path / "a.jsonl"
        arguments = finish_reason("run", "--audit", audit, *MODES[mode], "--", *program, way)
    printed = run(arguments, OPENAI_BASE_URL=url + "/v1", ANTHROPIC_BASE_URL=url, MODEL=tmp_path.name).stdout
    assert upstream.caps == ([64, 4096] if mode == "retry" else [64])
    assert [record["truncated"] for record in records_in(audit)] == ([True, False] if mode == "retry" else [True])
    assert ("reply was cut" in printed) == (mode == "raise")
    assert ('"length"' in printed or '"max_tokens"' in printed) == (mode == "record")
