"""Find the adapter for a reply by its shape, or for a request by its path."""

from __future__ import annotations

from typing import NamedTuple

from .anthropic import Anthropic
from .bedrock import Bedrock
from .gemini import Gemini
from .langchain import LangChain
from .ollama import Ollama
from .openai_chat import OpenAIChat
from .openai_responses import OpenAIResponses
from .reply import Reply
from .values import Fields

_ADAPTERS = (OpenAIChat, OpenAIResponses, Anthropic, Gemini, Bedrock, Ollama, LangChain)


class Route(NamedTuple):
    """The end of an API's path, and the keys that tell its requests from other traffic to such a path."""

    suffix: str
    adapter: type[Reply]
    keys: tuple[frozenset[str], ...]
    """A request has every key of one of these sets."""
    distinctive: bool = True
    """No other kind of service has this path, so a request whose body cannot be read counts too."""


def _keys(*sets: str) -> tuple[frozenset[str], ...]:
    return tuple(frozenset(names.split()) for names in sets)


ROUTES = (
    Route("/chat/completions", OpenAIChat, _keys("messages", "model")),
    Route("/completions", OpenAIChat, _keys("prompt"), distinctive=False),
    Route("/v1/responses", OpenAIResponses, _keys("model", "input", "prompt")),
    Route("/responses", OpenAIResponses, _keys("model input", "model prompt"), distinctive=False),
    Route("/messages", Anthropic, _keys("messages max_tokens", "messages model"), distinctive=False),
    Route(":rawPredict", Anthropic, _keys("messages anthropic_version"), distinctive=False),
    Route(":streamRawPredict", Anthropic, _keys("messages anthropic_version"), distinctive=False),
    Route(":generateContent", Gemini, _keys("contents")),
    Route(":streamGenerateContent", Gemini, _keys("contents")),
    Route("/api/chat", Ollama, _keys("model messages"), distinctive=False),
    Route("/api/generate", Ollama, _keys("model prompt"), distinctive=False),
)
_SUFFIXES = tuple(route.suffix for route in ROUTES)


def adapter_for(body: Fields) -> type[Reply] | None:
    """Return the adapter that knows this reply or event."""
    for adapter in _ADAPTERS:
        if adapter.recognises(body):
            return adapter
    return None


def route_for(path: str) -> Route | None:
    """Return the API that a POST to this path may be a call to."""
    path = path.rstrip("/")
    if path.endswith(_SUFFIXES):
        for route in ROUTES:
            if path.endswith(route.suffix):
                return route
    return None
