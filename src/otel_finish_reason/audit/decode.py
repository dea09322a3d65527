"""From units of a file to stored records and raw spans. Each unit is told by its content, so kinds may mix."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any

import msgspec

from ..contract.stored import Stored, Untyped, mend
from .compression import decompress, is_compressed
from .errors import Damaged

if TYPE_CHECKING:
    from ..dialects.view import SpanView

_typed = msgspec.json.Decoder(Stored).decode
_untyped = msgspec.json.Decoder(Untyped).decode
_parse = msgspec.json.Decoder().decode
_NOT_READ = (ValueError, msgspec.DecodeError, RecursionError)
_NO_RECORD = Stored()
_OTLP = re.compile(rb'\s*\{\s*"resourceSpans"').match
_SPACE = re.compile(r"[\s\ufeff]*")


class Batch(msgspec.Struct):
    """Generation records, each with its place and its JSON text."""

    rows: list[Stored]
    places: Sequence[int]
    texts: Sequence[bytes]

    def only(self, keep: Sequence[bool]) -> Batch:
        return Batch(list(compress(self.rows, keep)), list(compress(self.places, keep)), [*compress(self.texts, keep)])


class Rest(msgspec.Struct):
    """What a block held besides generation records."""

    spans: list[tuple[int, list[SpanView]]] = []
    damage: list[tuple[int, str]] = []
    ignored: Counter[str] = msgspec.field(default_factory=Counter)
    lookalikes: list[int] = []
    """The places of ignored lines that have a finish_reason, and so may be records with a slip in span_type."""


def decode_text(units: list[bytes], places: Sequence[int], rest: Rest) -> Batch:
    """Decode lines or JSON documents. A block of well-typed records runs no Python per record but one comparison."""
    untyped = False
    if _OTLP(units[0]):
        rows = [_NO_RECORD] * len(units)  # Spare large batches a pass that would only find no record in them.
    else:
        try:
            rows = list(map(_typed, units))
        except _NOT_READ:
            rows, untyped = list(map(_any_record, units)), True
    if [row for row in rows if row.span_type != "generation"]:
        return _sort_out(rows, places, units, rest, untyped=untyped)
    if untyped:
        mend(rows)
    return Batch(rows, places, units)


def decode_message(message: bytes, place: int, rest: Rest) -> Batch:
    """Decode one length-prefixed message: protobuf or JSON, compressed or not."""
    try:
        content = decompress(message) if is_compressed(message) else message
        if content.startswith(b"{"):
            return decode_text([content], [place], rest)
        from . import otlp_proto

        rest.spans.append((place, otlp_proto.read(content)))
    except Damaged as error:
        rest.damage.append((place, str(error)))
    except _NOT_READ as error:
        rest.damage.append((place, f"not OTLP protobuf ({error})"))
    return Batch([], [], [])


def _any_record(unit: bytes) -> Stored:
    try:
        return _untyped(unit)
    except _NOT_READ:
        return _NO_RECORD


def _sort_out(rows: list[Stored], places: Sequence[int], units: list[bytes], rest: Rest, *, untyped: bool) -> Batch:
    kept: list[tuple[Stored, int, bytes]] = []
    others = 0
    for item in zip(rows, places, units, strict=True):
        span_type = item[0].span_type
        if span_type == "generation":
            kept.append(item)
        elif span_type is not None:
            others += 1
            if item[0].finish_reason:
                rest.lookalikes.append(item[1])
        elif not item[2].isspace():
            before = len(kept)
            kept += _records(item[2], item[1], rest)
            untyped |= len(kept) > before
    rest.ignored["other_span_types"] += others
    batch = Batch([item[0] for item in kept], [item[1] for item in kept], [item[2] for item in kept])
    if untyped:
        mend(batch.rows)
    return batch


def _records(unit: bytes, place: int, rest: Rest) -> Iterator[tuple[Stored, int, bytes]]:
    """Read a unit that is not plainly one record. Yield the records in it, and put all else in `rest`."""
    if _OTLP(unit):
        from . import otlp_json

        try:
            rest.spans.append((place, otlp_json.read(unit)))
            return
        except _NOT_READ:
            pass  # The general way below either reads it or says what is wrong.
    try:
        for value in _values(unit):
            yield from _dispatch(value, place, rest)
    except RecursionError:
        rest.damage.append((place, "the JSON is nested too deeply"))
    except Damaged as error:
        pieces = re.split(rb"(?<=\n)(?=\{)", unit.lstrip())
        if len(pieces) == 1:
            rest.damage.append((place, str(error)))
            return
        # An unindented brace starts a new document, after a torn one or after something else that was printed.
        for piece in pieces:
            yield from _records(piece, place, rest)
            place += piece.count(b"\n")


def _values(unit: bytes) -> list[Any]:
    try:
        values = [_parse(unit)]
    except (ValueError, msgspec.DecodeError):
        values = _lax_values(unit)
    values = [item for value in values for item in (value if type(value) is list else [value])]
    if not all(type(value) is dict for value in values):
        raise Damaged("not a JSON object")
    return values


def _lax_values(unit: bytes) -> list[Any]:
    """Take what strict JSON forbids and real files have: a byte-order mark, NaN, half an emoji, files run together."""
    import json

    values = []
    try:
        text, end = unit.decode().rstrip(), 0
        while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            value, end = json.JSONDecoder().raw_decode(text, start)
            values.append(value)
    except UnicodeDecodeError as error:
        torn = error.end >= len(unit.rstrip())
        raise Damaged("the JSON is cut short" if torn else "not UTF-8 text; save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        torn = error.pos >= len(text) or error.msg.startswith("Unterminated")
        raise Damaged("the JSON is cut short" if torn else f"not JSON ({error.msg}: column {error.colno})") from None
    except ValueError:
        raise Damaged("a number has too many digits") from None
    return values


def _dispatch(value: dict[str, Any], place: int, rest: Rest) -> Iterator[tuple[Stored, int, bytes]]:
    if value.get("span_type") == "generation":
        import json

        row = Untyped(**{key: value[key] for key in Stored.__struct_fields__[:-1] if key in value})
        yield row, place, json.dumps(value, separators=(",", ":")).encode()
        return
    if value.get("finish_reason"):
        rest.lookalikes.append(place)
    if value.get("span_type") is not None:
        rest.ignored["other_span_types"] += 1
    else:
        try:
            rest.spans.append((place, _spans(value, rest)))
        except (ValueError, msgspec.DecodeError) as error:
            rest.damage.append((place, f"not a valid span ({error})"))


def _spans(value: dict[str, Any], rest: Rest) -> list[SpanView]:
    for batch in (value, value.get("trace"), value.get("result")):  # Tempo's and Jaeger's APIs wrap it.
        if type(batch) is dict and ("resourceSpans" in batch or type(batch.get("batches")) is list):
            from . import otlp_json

            return otlp_json.read_parsed(batch)
    if "context" in value and "start_time" in value and "attributes" in value:
        from . import console

        return console.read_parsed(value)
    rest.ignored["other_json"] += 1
    return []
