"""From the reply to a nominated request, to the facts of a model call or the finding that it was none."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ..contract.facts import Facts
from ..providers import bedrock_invoke
from ..providers.registry import PROVIDERS, adapter_for
from ..providers.reply import Reply, error_in
from ..providers.values import Fields
from . import background
from .framing import Events, Framing, Mark
from .nomination import Likelihood, Nomination

TOO_LARGE = "reply_too_large"
UNREADABLE = "unreadable_reply"

# A body that has none of these keys early on is an image, a file or the like, and no more of it is held.
_REPLY_KEYS = re.compile(rb'"(?:choices|candidates|content|output|generation|completion|text|message|response|steps)')
_START = 64 * 2**10


class ReplyReader:
    """The first event that an adapter recognises picks the adapter for the rest."""

    __slots__ = (
        *("_bedrock_counts", "_framing", "_is_foreign", "_is_known", "_start"),
        *("content_encoding", "nomination", "reply"),
    )

    def __init__(self, nomination: Nomination) -> None:
        self.nomination = nomination
        self.reply = Reply(nomination.facts)
        self.content_encoding: str | None = None
        self._framing = Framing()
        self._is_known = False
        self._is_foreign = False
        """The body holds something that no model sends."""
        self._start = None if nomination.likelihood is Likelihood.SURE else bytearray()
        self._bedrock_counts: Sequence[object] = ()

    def read_head(self, status: int, headers: Fields) -> None:
        self.content_encoding = headers.get("content-encoding")
        if not 200 <= status < 300:
            self.reply.facts.error_type = str(status)
            self.reply.done = status != 400  # the body of a 400 may report a cut
        elif self.nomination.is_bedrock_invoke:
            self._bedrock_counts = bedrock_invoke.counts_in_headers(headers)

    def read_bytes(self, chunk: bytes) -> None:
        """Take the next bytes of the body, decompressed. Once the reply is done, the rest are ignored."""
        if self.reply.done:
            return
        if self._start is None or len(self._start) + len(chunk) < _START:
            if self._start is not None:
                self._start += chunk
            self._read_events(self._framing.feed(chunk))
            return
        split = _START - len(self._start)
        start, self._start = self._start + chunk[:split], None
        self.read_bytes(chunk[:split])
        if not self._is_known and not _REPLY_KEYS.search(start):
            self._is_foreign = self.reply.done = True
        self.read_bytes(chunk[split:])

    def read_end(self) -> None:
        """Read what is left of the body when no more will come."""
        if not self.reply.done:
            self._read_events(self._framing.end())

    def _read_events(self, events: Events) -> None:
        is_bedrock_invoke = self.nomination.is_bedrock_invoke
        for event in events:
            if type(event) is not dict:
                self._read_mark(event)
            elif self._is_known or self._recognise(event):
                self.reply.read(event)
                if is_bedrock_invoke and (counts := bedrock_invoke.counts_in_event(event)):
                    self._bedrock_counts = counts
                    self.reply.close()
            if self.reply.done:
                return

    def give_up(self, error_type: str) -> None:
        """Stop reading a reply that we cannot follow."""
        self.reply.transcript.text_known = False
        self.reply.facts.error_type = self.reply.facts.error_type or error_type
        self.reply.done = True

    def has_ending(self) -> bool:
        """Tell whether the call could be recorded now. A background call can wait to be fetched."""
        if self.nomination.in_background or self.nomination.is_fetch or self.reply.in_background:
            return False
        return self.reply.has_ending() or self.reply.facts.error_type is not None

    def facts(self, error_type: str | None) -> Facts | None:
        """Return the facts of the call, or None where there is nothing to record. `error_type` ended the reading."""
        nomination, reply = self.nomination, self.reply
        facts = reply.finish()
        facts.error_type = facts.error_type or error_type
        if not self._is_known:
            facts.content = None
            if not self._counts_without_reply(facts):
                return None
            if self.content_encoding:  # the application may have taken the bytes compressed
                facts.error_type = facts.error_type or UNREADABLE
            return facts
        if self._bedrock_counts:
            bedrock_invoke.fill_counts(facts, self._bedrock_counts)
        if not reply.is_generation or (nomination.asks_for_no_tokens and self._wrote_nothing(facts)):
            return None
        if nomination.in_background or reply.in_background or background.is_running(facts.response_id):
            return facts if background.is_due(facts, nomination.is_fetch) else None
        return None if nomination.is_fetch else facts

    def _recognise(self, event: dict[str, Any]) -> bool:
        if adapter := adapter_for(event, PROVIDERS):
            unknown, self.reply = self.reply, adapter(self.reply.facts)
            self.reply.transcript.text_known = unknown.transcript.text_known  # an earlier event may have been damaged
            self._is_known, self._start = True, None
            self._framing.deltas = adapter.deltas
            if not self.nomination.is_bedrock_invoke:  # an adapter's own decoder would skip Bedrock's counts
                self._framing.decode = self.reply.decode
        elif error := error_in(event):
            self.reply.fail(error)
        elif event and event.get("type") not in ("ping", "keepalive"):
            self._is_foreign = True
        return self._is_known

    def _read_mark(self, mark: object) -> None:
        if mark is Mark.DONE:
            self.reply.close()
        elif mark is Mark.DAMAGED_EVENT:
            self.reply.transcript.text_known = False
        else:
            self._is_foreign |= not self._is_known
            self.give_up(TOO_LARGE if mark is Mark.TOO_LARGE else UNREADABLE)

    def _counts_without_reply(self, facts: Facts) -> bool:
        """Tell whether a request that got no model's reply was a model call all the same."""
        if self.nomination.asks_for_no_tokens:
            return False
        if facts.error_type is not None:
            is_own_service = self._is_foreign and not facts.error_type.isdigit()
            return self.nomination.likelihood >= (Likelihood.SURE if is_own_service else Likelihood.LIKELY)
        return self.nomination.likelihood is Likelihood.SURE and not self._is_foreign

    def _wrote_nothing(self, facts: Facts) -> bool:
        """Some servers take a cap of 0 as no cap at all, and some sample one token before they look at it."""
        return not self.reply.transcript.has_text() if facts.output_tokens is None else facts.output_tokens <= 1
