"""Find the adapter for a reply by its shape."""

from __future__ import annotations

from .anthropic import Anthropic
from .bedrock import Bedrock
from .cohere import CohereV1, CohereV2
from .engines import VLLM, SGLang
from .gemini import Gemini
from .gemini_interactions import GeminiInteractions
from .langchain import LangChain
from .ollama import Ollama
from .openai_chat import OpenAIChat
from .openai_responses import OpenAIResponses
from .reply import Reply
from .text_models import TextModel
from .values import Fields

PROVIDERS = (
    *(OpenAIChat, OpenAIResponses, Anthropic, Gemini, Bedrock, Ollama),
    *(GeminiInteractions, CohereV2, CohereV1, SGLang, TextModel),
)
"""The adapters of what a model's server sends."""

# vLLM's output comes first, since it would also pass for Mistral's on Bedrock.
_ADAPTERS = (VLLM, *PROVIDERS, LangChain)


def adapter_for(body: Fields, among: tuple[type[Reply], ...] = _ADAPTERS) -> type[Reply] | None:
    """Return the adapter that knows this reply or event."""
    for adapter in among:
        if adapter.recognises(body):
            return adapter
    return None
