"""MLflow, which keeps the request and the reply whole, as JSON."""

from __future__ import annotations

from ..contract.facts import Facts, as_name
from ..providers.reply import read_usage
from ..providers.request import read_request, skim_request
from ..providers.values import fields, items, structured
from .dialect import Dialect, KindKey
from .messages import doubt_stop, read_reply
from .view import SpanView

NOT_KEPT = "finish_reason.not_kept"
"""Set by the reader of an export: the native reason of a call whose own was not stored. It names the store."""
_KIND, _USAGE = "mlflow.spanType", "mlflow.chat.tokenUsage"
_INPUTS, _OUTPUTS = "mlflow.spanInputs", "mlflow.spanOutputs"
TOOL = {_KIND: '"TOOL"'}
_CHUNK_EVENT = "mlflow.chunk.item."


def attributes_for(request: object, reply: object, usage: object, not_kept: str | None = None) -> dict[str, object]:
    """Return a span's attributes for a call that any other store has kept whole, as MLflow does."""
    return {_KIND: "LLM", _INPUTS: request, _OUTPUTS: reply, _USAGE: usage, NOT_KEPT: not_kept}


def read(span: SpanView) -> Facts:
    get = span.attributes.get
    facts = Facts()
    read_request(structured(get(_INPUTS), skim_request), facts)
    read_request(structured(get("invocation_params"), skim_request), facts)  # under LangChain
    read_usage(fields(structured(get(_USAGE))), facts)
    output = fields(structured(get(_OUTPUTS)))
    read_reply(output, facts)
    if output.get("object") == "response" and not output.get("status") and not output.get("output"):
        facts.content = None  # made up for a stream that never ended
    elif output.get("choices") and get("stream") in ("true", True):
        _read_stream_endings(span, facts)
    if not any(facts.reasons):
        facts.native = facts.native or as_name(get(NOT_KEPT))
    return facts


def _read_stream_endings(span: SpanView, facts: Facts) -> None:
    """MLflow rebuilds a chat stream as one choice that defaults to `stop`. Its chunk events say what came."""
    chunks = [event.get("mlflow.chunk.value") for name, event in span.events if name.startswith(_CHUNK_EVENT)]
    wanted = facts.choices or 1
    endings: list[object] = []
    for chunk in map(structured, reversed(chunks)):
        if chunk is None:
            chunks = []
            break
        endings += filter(None, (fields(choice).get("finish_reason") for choice in items(fields(chunk).get("choices"))))
        if len(endings) >= wanted:
            break
    if chunks:
        facts.reasons = endings
    elif facts.output_tokens is None:
        doubt_stop(facts)
    if wanted > 1:
        facts.content = None


DIALECT = Dialect(
    name="mlflow",
    scopes=("mlflow.",),
    kind_keys=(KindKey(_KIND, '"?(?:CHAT_MODEL|LLM)"?', TOOL[_KIND]),),
    events=(_CHUNK_EVENT,),
    read=read,
)
