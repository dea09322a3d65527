"""What every adapter shares."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, ClassVar

import msgspec

from ..contract.derive import OTHER_ERROR
from ..contract.facts import Content, Facts, as_name, count
from ..contract.reasons import GRAVE, NATURAL, listed_reason
from .deltas import Delta
from .markup import THINK, OpenTag
from .tools import named_in, offered, takes_no_arguments
from .transcript import Transcript
from .values import Decode, Fields, fields, first

MOST_CHOICES = 1024
GUARDRAIL_REASON = "guardrail_intervened"

# Servers put anything in these fields, such as a part of the prompt or a key. A code is a number, or a few words that
# are joined by underscores, dots, capitals or (in lower case) hyphens, with hardly a digit.
_ERROR_CODE = re.compile(
    r"-?\d{1,7}|(?!(?:\D*\d){4})(?!.*[a-z]{21})([A-Za-z][\w.]{0,63}|[a-z]{3}[a-z-]{1,61})", re.ASCII
)

# OpenAI, Groq in JSON mode and LiteLLM's gateway answer some cuts with an error that only its words tell from others.
_CUT_MESSAGE = re.compile(
    "max_tokens or model output limit was reached|^max completion tokens reached before"
    "|unable to complete request: max_(?:output_)?tokens"
)


class Reply:
    """One reply being read. `read` takes the whole of it, or each event of its stream in turn."""

    last_event_mark = b""
    """Bytes that a stream's last events hold and few others do. Chunks without them can wait to be parsed."""
    deltas: Sequence[Delta] = ()
    """The kinds of event that come in long runs. A run is merged before it is given to `read`."""
    cap_key: tuple[str, ...] = ("max_tokens",)
    """Where a request to this API has its cap."""
    sdk_error = ""
    """The only class of exceptions that this API's SDK does not take for a failed connection, if it has one."""
    is_generation = True
    """False where the server answered a request that generates nothing, such as one to load a model."""
    in_background = False
    """The server works on whether or not anyone listens, and the result can be fetched any number of times."""
    done = False
    """Nothing that a record needs can follow."""
    tools: object = None
    """Those that the request offered, where it was seen."""
    is_stopped_by_guardrail = False
    decode: ClassVar[Decode] = msgspec.json.decode
    """Turns an event's JSON into what `read` takes."""

    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.transcript = Transcript()
        self.reasons: dict[int, object] = {}

    @staticmethod
    def recognises(body: Fields) -> bool:
        """Tell whether this is a reply or an event of this API."""
        raise NotImplementedError

    @staticmethod
    def begins_another(body: Fields) -> bool:
        """Tell whether this event opens a further reply, in an API that sends several on one connection."""
        return False

    def read(self, body: Fields) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Note the server's own mark of the end of its stream."""
        self.done = True

    def finish(self) -> Facts:
        """Return the facts of all that was read."""
        cut: Sequence[int] = ()
        if self.is_stopped_by_guardrail:
            self.reasons = {choice: after_guardrail(self.reasons.get(choice)) for choice in self.reasons or [0]}
        if self.facts.choices and self.reasons:
            self._count_choices()
        if len(self.reasons) > 1:
            self.facts.reasons = [self.reasons[choice] for choice in sorted(self.reasons)]
            cut = [choice for choice, reason in self.reasons.items() if listed_reason(reason) == "length"]
        elif self.reasons:
            self.facts.reasons = list(self.reasons.values())
        content = self.facts.content = self.transcript.content(cut)
        if tag := self.transcript.open_tag():
            self._read_open_tag(tag, content)
        elif self.tools and content.has_tool_call:
            self._name_open_tool(content)
        return self.facts

    def identify(self, response_id: object, model: object) -> None:
        """Note the reply's id, and its model where the request named none."""
        self.facts.response_id = self.facts.response_id or as_name(response_id)
        self.facts.model = self.facts.model or as_name(model)

    def all_choices_ended(self) -> bool:
        return len(self.reasons) >= (self.facts.choices or 1) and all(self.reasons.values())

    def has_ending(self) -> bool:
        """Tell whether the reply has said how it ended, though its counts may be still to come."""
        return self.done or self.all_choices_ended()

    def may_be_acted_on(self) -> bool:
        """Tell whether an application could take what it has had of a stream for all that it needs."""
        return any(self.reasons.values())

    def lacks_ending(self) -> bool:
        """Tell whether a stream that closed now would have sent neither its reasons nor its last event."""
        return not (self.done or (self.reasons and all(self.reasons.values())))

    def end_choice(self, choice: int, reason: object) -> None:
        """Note a choice's reason. Some servers close every stream with a stop, which does not undo a cut."""
        earlier = self.reasons.get(choice)
        if not (earlier and is_natural(reason) and listed_reason(earlier) in GRAVE):
            self.reasons[choice] = reason

    def fail(self, error: Any) -> None:
        """Note an error that the server sent. Its message is never kept."""
        self.done = True
        if says_cut(error):
            self.reasons[0] = "length"
            self.transcript.text_known &= self.transcript.has_text()
            return
        codes = [code for key in ("type", "status", "code") if (code := as_name(fields(error).get(key)))]
        code = next(filter(_ERROR_CODE.fullmatch, codes), OTHER_ERROR if codes else "error")
        self.facts.error_type = self.facts.error_type or code
        # The server has taken back any stop that it sent first.
        self.reasons = {choice: None if is_natural(reason) else reason for choice, reason in self.reasons.items()}

    def _read_open_tag(self, tag: OpenTag, content: Content) -> None:
        if tag.opener == THINK:
            content.ends_in_reasoning = not content.has_tool_call
        # A closing tag that is a stop sequence is left out of the text.
        elif (tools := offered(self.tools)) and not (tag.closer in self.facts.stop_sequences and self._has_stopped()):
            content.unfinished = content.ends_in_tool_call = True
            self.facts.open_tool = named_in(tag.start, tools)

    def _name_open_tool(self, content: Content) -> None:
        facts = self.facts
        is_under_cap = not facts.max_tokens or (facts.output_tokens or facts.max_tokens) < facts.max_tokens
        if not content.unfinished and is_under_cap and self._has_stopped():
            return  # as nearly always, no call is open, and the request's tools need not be parsed
        tools, name = offered(self.tools), self.transcript.likeliest_open_tool()
        if name in tools:
            facts.open_tool = name
            # A server that never gives a reason also sends no arguments for a tool that takes none.
            content.ends_in_tool_name &= not (self.done and takes_no_arguments(tools[name]))

    def _has_stopped(self) -> bool:
        return bool(self.reasons) and all(map(is_natural, self.reasons.values()))

    def _count_choices(self) -> None:
        """Believe the reply over the request: a list of prompts gives more than `n`, and a gateway may give one."""
        complete = all(self.reasons.values()) and (self.done or self.facts.output_tokens is not None)
        if complete or len(self.reasons) > (self.facts.choices or 1):
            self.facts.choices = len(self.reasons)


def is_natural(reason: object) -> bool:
    return listed_reason(reason) in NATURAL


def after_guardrail(reason: object) -> object:
    """Return a choice's reason as Converse gives it, where InvokeModel marks a guardrail in a field of its own."""
    return reason if listed_reason(reason) in GRAVE else GUARDRAIL_REASON


def error_in(body: Fields) -> Any:
    """Return the error that a reply or an event holds or is, in any server's form."""
    if error := body.get("error"):
        return error
    if body.get("object") == "error":
        return body
    if body.get("type") == "error":
        return {"code": body.get("code")}
    if (status := body.get("base_resp")) and (code := fields(status).get("status_code")):  # MiniMax
        return {"code": code}
    return None


def says_cut(error: Any) -> bool:
    """Tell whether an error reports that the output limit was reached."""
    words = (error, *map(fields(error).get, ("message", "failed_generation")))
    return any(isinstance(text, str) and _CUT_MESSAGE.search(text) for text in words)


def token_hash(token: object) -> int | None:
    """Return what stands for a token that continues a reply. Google's SDK sends it back in another kind of base64."""
    return hash(token.replace("-", "+").replace("_", "/").rstrip("=")) if token and type(token) is str else None


def choice_index(value: object, position: int) -> int:
    """Return a choice's number: the one that it states, else its place in the list."""
    return min(position if (index := count(value)) is None else index, MOST_CHOICES)


def read_usage(usage: Fields, facts: Facts) -> None:
    """Read a usage object of OpenAI's, or of a library that follows it."""
    facts.prompt_tokens = count(first(usage, "prompt_tokens", "input_tokens", "input"))
    facts.output_tokens = count(first(usage, "completion_tokens", "output_tokens", "output"))
    facts.total_tokens = count(first(usage, "total_tokens", "total"))
    get = usage.get
    details = get("completion_tokens_details") or get("output_tokens_details") or get("output_token_details")
    facts.reasoning_tokens = count(first(fields(details), "reasoning_tokens", "reasoning")) if details else None


def add_counts(*values: object) -> int | None:
    """Sum the counts that were reported; None where none was."""
    known = [number for number in map(count, values) if number is not None]
    return count(sum(known)) if known else None
