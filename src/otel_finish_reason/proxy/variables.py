"""The environment variables that tell programs where a provider is."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

PROVIDERS = {
    "https://api.openai.com/v1": ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "https://api.anthropic.com": ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"),
    "https://generativelanguage.googleapis.com": ("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"),
    "http://127.0.0.1:11434": ("OLLAMA_HOST", "OLLAMA_API_BASE"),
}
"""Each default base URL, with the variable of the provider's own SDKs and then those of LiteLLM and LangChain."""

_OLLAMA_PORT = 11434
# OpenAI's client for Azure, in Node, ranks OpenAI's variable above its own endpoint.
_SIGNS_OF_AZURE = ("AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY", "OPENAI_API_VERSION")
_SETTINGS_FILES = (".env", ".env.local", ".aider.conf.yml")
_IN_A_FILE = re.compile(r"^\s*(?:export\s+|-\s+)?([\w-]+)\s*[=:]", re.MULTILINE)
_IN_A_COMMAND = re.compile(r"(?<!\S)--[\w-]+|\w+(?==)")


def base_urls(environment: Mapping[str, str], given: Mapping[str, str], settings: set[str]) -> dict[str, str]:
    """Return each variable to point at the proxy, with the URL that it stands for. An empty URL leaves one alone."""
    urls: dict[str, str] = {}
    for default, names in PROVIDERS.items():
        named = {name: url for name in names if (url := given.get(name, environment.get(name, "")).strip())}
        # Our variable would outrank another of the provider's, and the program's own settings. With the default in it,
        # calls that are meant for the user's own server would go to the provider.
        signs = (*names, *_SIGNS_OF_AZURE) if "OPENAI_BASE_URL" in names else names
        is_chosen_elsewhere = any(setting.endswith(signs) for setting in settings)
        urls |= named if named or is_chosen_elsewhere else {names[0]: default}
    if "OLLAMA_HOST" in (urls := {name: url for name, url in (urls | dict(given)).items() if url}):
        urls["OLLAMA_HOST"] = _ollama_url(urls["OLLAMA_HOST"])
    return urls


def settings_of(command: Sequence[str], environment: Mapping[str, str], folder: str | Path) -> set[str]:
    """Return the names of what a command is given, spelt as variables: `--openai-api-base` is `__OPENAI_API_BASE`."""
    names = [*_IN_A_COMMAND.findall(" ".join(command)), *filter(environment.get, environment)]
    for place, file in product((Path(folder), *Path(folder).parents, Path(os.path.expanduser("~"))), _SETTINGS_FILES):
        with suppress(OSError):
            if (path := place / file).is_file():  # some secret managers make it a pipe
                names += _IN_A_FILE.findall(path.read_text("utf-8-sig", errors="replace"))
    return {name.upper().replace("-", "_") for name in names}


def parsed(url: str) -> SplitResult:
    """Raise `ValueError` unless it is a server's URL. The message does not quote it, since it may hold a key."""
    with suppress(ValueError):
        if (parts := urlsplit(url)).scheme in ("http", "https", "ws", "wss") and parts.hostname and parts.port != 0:
            return parts
    raise ValueError("it is not a URL such as https://api.example.com")


def origin_of(url: SplitResult) -> str:
    return f"{url.scheme.replace('ws', 'http')}://{url.netloc.rpartition('@')[2]}"


def pointed_at(url: SplitResult, port: int) -> str:
    """Return a base URL with the proxy in place of its host. The rest stays, as programs add or strip a `/v1`."""
    user, at, _ = url.netloc.rpartition("@")
    scheme = "ws" if url.scheme.startswith("ws") else "http"
    return url._replace(scheme=scheme, netloc=f"{user}{at}127.0.0.1:{port}").geturl()


def past_network_proxy(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that keep a program from sending requests for loopback to the network's proxy."""
    if not any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in environment):
        return {}
    hosts = environment.get("no_proxy") or environment.get("NO_PROXY", "")
    return {} if hosts == "*" else dict.fromkeys(("no_proxy", "NO_PROXY"), f"{hosts},127.0.0.1".lstrip(","))


def _ollama_url(host: str) -> str:
    """Ollama takes a host with no scheme, which may also lack its name or its port."""
    if "://" in host:
        return host
    address, slash, path = host.partition("/")
    name, port = found.groups() if (found := re.fullmatch(r"(.*):(\d+)", address)) else (address, _OLLAMA_PORT)
    return f"http://{name or '127.0.0.1'}:{port}{slash}{path}"
