"""Spans whose output holds the finish reason only in a Python `repr`, shaped as OpenInference writes them."""

import json

LOOKALIKE = """'finish_reason': 'length', "raw": "ChatCompletion(choices=[Choice(finish_reason='length'"""


def _span(output, text, replies=1):
    attributes = {"openinference.span.kind": "LLM", "output.value": json.dumps(output)}
    for index in range(replies):
        message = f"llm.output_messages.{index}.message"
        attributes |= {f"{message}.role": "assistant", f"{message}.content": text}
    return attributes


def haystack(*reasons, text="High"):
    start = f"ChatMessage(_role=<ChatRole.ASSISTANT: 'assistant'>, _content=[TextContent(text={text!r})], _name=None"
    replies = [
        f"{start}, _meta={ {'model': 'm', 'index': 0, 'finish_reason': reason, 'usage': None} })" for reason in reasons
    ]
    return _span({"replies": replies}, text, len(reasons))


def smolagents(reason, text="High", classes=("ChatCompletion", "Choice")):
    raw = f"{classes[0]}(id='c-1', choices=[{classes[1]}(finish_reason={reason!r}, message=Message(content={text!r}))])"
    return _span({"role": "assistant", "content": text, "tool_calls": None, "raw": raw}, text)


CASES = [
    *((make(reason), reason) for make in (haystack, smolagents) for reason in ("length", "stop", "content_filter")),
    *((make("stop", text=LOOKALIKE), "stop") for make in (haystack, smolagents)),
    *((make(None, text=LOOKALIKE), "unknown") for make in (haystack, smolagents)),
    (smolagents("length", classes=("ModelResponse", "Choices")), "length"),
    (haystack("length", "stop"), "unknown"),
]
"""Each span's attributes, and its finish reason."""
