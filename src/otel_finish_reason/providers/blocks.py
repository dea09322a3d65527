"""Messages and their content blocks, in the shapes that providers and libraries share."""

from __future__ import annotations

from typing import Any

from .transcript import Transcript
from .values import Fields, fields, first, items

_TEXT = ("text", "output_text", "refusal")
_JSON_CALLS = ("tool_call", "tool_use", "function_call", "tool-call")
_OTHER_CALLS = ("custom_tool_call", "computer_call", "local_shell_call", "shell_call", "apply_patch_call")
_SERVER_CALLS = ("server_tool_use", "server_tool_call", "mcp_tool_use")
_DEEPEST = 4


def read_message(message: Fields, transcript: Transcript, choice: int = 0, depth: int = 0) -> bool:
    """Add a whole message. Return whether the server ran a tool of its own in it."""
    served = read_blocks(first(message, "parts", "content"), transcript, choice, depth)
    transcript.text(message.get("refusal"), choice)
    for call in map(fields, items(message.get("tool_calls"))):
        transcript.tool_call(fields(call.get("function")).get("arguments"), choice)
    if legacy := message.get("function_call"):
        transcript.tool_call(fields(legacy).get("arguments"), choice)
    return served


def read_blocks(blocks: Any, transcript: Transcript, choice: int = 0, depth: int = 0) -> bool:
    """Add a message's content, which is text or a list of blocks. Return as `read_message` does."""
    if isinstance(blocks, str):
        transcript.text(blocks, choice)
        return False
    served = False
    for item in items(blocks):
        block = fields(item)
        kind = block.get("type")
        if isinstance(item, str):
            transcript.text(item, choice)
        elif kind in _TEXT:
            text = first(block, "content", "text", "refusal")
            transcript.text_known &= isinstance(text, str)
            transcript.text(text, choice)
        elif kind in _JSON_CALLS:
            transcript.tool_call(first(block, "arguments", "input", "args"), choice)
        elif kind in _OTHER_CALLS:
            transcript.tool_call(None, choice)
        elif kind == "message" and depth < _DEEPEST:
            served |= read_message(block, transcript, choice, depth + 1)
        elif kind is None:
            _read_untyped(block, transcript, choice)
        else:
            served |= kind in _SERVER_CALLS
            transcript.other(choice)
    return served


def _read_untyped(block: Fields, transcript: Transcript, choice: int) -> None:
    """Gemini and Bedrock name a block by its one key."""
    if call := block.get("functionCall") or block.get("function_call") or block.get("toolUse"):
        if fields(call).get("type") == "server_tool_use":
            transcript.other(choice)
        else:
            transcript.tool_call(first(fields(call), "args", "input"), choice)
    elif block.get("thought") or block.get("reasoningContent"):
        transcript.other(choice)
    elif cited := block.get("citationsContent"):
        for part in items(fields(cited).get("content")):
            transcript.text(fields(part).get("text"), choice)
    else:
        transcript.text(block.get("text"), choice)
