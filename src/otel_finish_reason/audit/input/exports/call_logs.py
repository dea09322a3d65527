"""Logs that have a line for each call, with its request and its reply: Bedrock's and LiteLLM's."""

from __future__ import annotations

import re

from ....contract.facts import Facts, as_name, count
from ....dialects.provider_counts import is_embedding
from ....providers.registry import adapter_for
from ....providers.reply import read_usage
from ....providers.request import read_request
from ....providers.values import first, listed
from ..replies import LoggedCall, request_in
from .values import Row, mapping, nanoseconds, nested

_GENERATES = re.compile("completion|responses$|messages$|generate_content")


def bedrock(row: Row) -> LoggedCall | None:
    """A body is left out where it is over 100 KB, or where only the counts are logged."""
    asked, given, error = mapping(row.get("input")), mapping(row.get("output")), row.get("errorCode")
    body = nested(given.get("outputBodyJson"))
    reply = body if any(adapter_for(mapping(event)) for event in listed(body)) else None
    stated = Facts(
        output_tokens=count(given.get("outputTokenCount")),
        prompt_tokens=count(asked.get("inputTokenCount")),
        model=as_name(row.get("modelId")),
        native=None if reply or error else "not_kept_by_bedrock",
    )
    if not reply and (is_embedding(stated) or not (error or stated.output_tokens)):
        return None  # an embedding, an image or a count of tokens
    request, time = nested(asked.get("inputBodyJson")), nanoseconds(row.get("timestamp"))
    return LoggedCall(as_name(row["requestId"]), request, reply, {"code": error} if error else None, stated, time)


def litellm(row: Row) -> LoggedCall | None:
    """The payload that LiteLLM gives its loggers, or a row of its gateway's spend logs."""
    reply = body if adapter_for(body := mapping(row.get("response"))) else None
    if not (reply or _GENERATES.search(str(row["call_type"]))):
        return None
    failure = mapping(row.get("error_information") or mapping(row.get("metadata")).get("error_information"))
    codes = {"type": failure.get("error_class"), "code": failure.get("error_code")}
    error = codes if row.get("status") == "failure" else None
    stated = Facts(
        model=as_name(row.get("model")),
        run_id=as_name(row.get("trace_id") or row.get("session_id")),
        native=None if reply or error else "not_kept_by_litellm",
    )
    if not error:  # The counts of a failed call are estimates.
        read_usage(row, stated)
    sent = mapping(row.get("proxy_server_request"))
    for settings in (mapping(row.get("model_parameters")), sent, request_in(sent)):
        read_request(settings, stated)
    time = nanoseconds(row.get("endTime"))
    return LoggedCall(as_name(first(row, "id", "request_id")), request_in(row), reply, error, stated, time)
