"""From units of a file to stored records and raw spans. Each unit is told by its content, so kinds may mix."""

from __future__ import annotations

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, Literal

import msgspec

from ...contract.file_record import ABSENT, FileRecord, Untyped, mend
from ...contract.reasons import Reason
from .batch import Batch, Rest
from .compression import CHUNK, decompress, is_compressed
from .errors import MOST_OBJECTS, Damaged, Refused
from .framing import Block, Layout


class _Usual(FileRecord, gc=False):
    """A generation with a good reason that was sent once, as it was. Values from a fixed set are quicker to decode."""

    span_type: Literal["generation"] = msgspec.NODEFAULT  # type: ignore[assignment]
    finish_reason: Reason = ABSENT
    recoverable: None = None
    recovers: tuple[()] = ()
    cap_raised: None = None


_usual = msgspec.json.Decoder(_Usual).decode
_typed = msgspec.json.Decoder(FileRecord).decode
_untyped = msgspec.json.Decoder(Untyped).decode
_parse = msgspec.json.Decoder().decode
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_ITEMS_AT_ONCE = 1000
_TOO_DEEP = "the JSON is nested too deeply"
_NOT_READ = (ValueError, msgspec.DecodeError, RecursionError)
_NO_RECORD = FileRecord()
_OTLP = re.compile(rb'\s*\{\s*"resource(?:S|_s)pans"').match
# Each API's key for it, with a value, at any depth and also inside JSON that is held as text.
_STOP_REASON = re.compile(rb'(?i)(?:finish|stop|done|completion)_?reasons?\\*"\s*:[\s\[]*(?:\\*"\w|\d)').search
_SPACE = re.compile(r"[\s\ufeff]*")


def decode_block(layout: Layout, block: Block) -> Iterator[tuple[Batch, Rest]]:
    """Decode a block, a long array in it a slice at a time."""
    if layout in ("messages", "protobuf"):
        yield _decode_message(block.units[0], block.starts[0], rest := Rest()), rest
        return
    # Only a block's first unit can be longer than a chunk.
    units, starts = block.units, block.starts
    if len(units[0]) > CHUNK and (items := _items_of_array(units[0])) is not None:
        for index in range(0, len(items), _ITEMS_AT_ONCE):
            some = list(map(bytes, items[index : index + _ITEMS_AT_ONCE]))
            yield decode_text(some, [starts[0]] * len(some), rest := Rest()), rest
        units, starts = units[1:], starts[1:]
    if units:
        yield decode_text(units, starts, rest := Rest()), rest


def objects_in(unit: bytes) -> list[dict[str, Any]]:
    """Return the JSON objects of one line or document. Raises `Damaged` where it holds anything else."""
    try:
        try:
            values = [_parse(unit)]
        except (ValueError, msgspec.DecodeError):
            values = _lax_values(unit)
    except RecursionError:
        raise Damaged(_TOO_DEEP) from None
    values = [item for value in values for item in (value if type(value) is list else [value])]
    if not all(type(value) is dict for value in values):
        raise Damaged("not a JSON object")
    return values


def _items_of_array(unit: bytes) -> list[msgspec.Raw] | None:
    """Return a long unit's items unparsed, if it is a well-formed array. Refuse one that would exhaust memory."""
    if len(unit) > 2 * MOST_OBJECTS and not _OTLP(unit) and unit.count(b"{") + unit.count(b"[") > MOST_OBJECTS:
        raise Refused(f"a JSON document has over {MOST_OBJECTS} objects; write one on each line, as `jq -c '.[]'` does")
    try:
        return _split_array(memoryview(unit)[len(BOM_UTF8) if unit.startswith(BOM_UTF8) else 0 :])
    except _NOT_READ:
        return None


def decode_text(units: list[bytes], places: Sequence[int], rest: Rest) -> Batch:
    """Decode lines or JSON documents. A block of well-typed records runs no Python per record."""
    untyped = False
    if _OTLP(units[0]):
        rows = [_NO_RECORD] * len(units)  # Spare large batches a pass that would only find no record in them.
    else:
        with suppress(*_NOT_READ):
            return Batch(list(map(_usual, units)), places, units, has_links=False)
        try:
            rows = list(map(_typed, units))
        except _NOT_READ:
            rows, untyped = list(map(_any_record, units)), True
    if [row for row in rows if row.span_type != "generation"]:
        return _sort_out(rows, places, units, rest, untyped=untyped)
    if untyped:
        mend(rows)
    return Batch(rows, places, units)


def _decode_message(message: bytes, place: int, rest: Rest) -> Batch:
    """Decode one message: protobuf or JSON, compressed or not."""
    try:
        content = decompress(message) if is_compressed(message) else message
        if content.startswith(b"{"):
            return decode_text([content], [place], rest)
        from . import otlp_proto

        try:
            rest.spans.append((place, otlp_proto.read(content)))
        except ValueError:  # Protobuf does not say what it holds, but a log record does not parse as a span.
            if (events := _exports().log_events.protobuf_logs(content)) is None:
                raise
            rest.spans.append((place, events))
    except Damaged as error:
        rest.damage.append((place, str(error)))
    except _NOT_READ as error:
        rest.damage.append((place, f"not OTLP protobuf ({error})"))
    return Batch([], [], [])


def _any_record(unit: bytes) -> FileRecord:
    try:
        return _untyped(unit)
    except _NOT_READ:
        return _NO_RECORD


def _sort_out(rows: list[FileRecord], places: Sequence[int], units: list[bytes], rest: Rest, *, untyped: bool) -> Batch:
    kept: list[tuple[FileRecord, int, bytes]] = []
    for item in zip(rows, places, units, strict=True):
        span_type = item[0].span_type
        if span_type == "generation":
            kept.append(item)
        elif span_type is not None:
            _pass_over("other_span_types", item[2], item[1], rest)
        elif not item[2].isspace():
            before = len(kept)
            kept += _records(item[2], item[1], rest)
            untyped |= len(kept) > before
    batch = Batch([item[0] for item in kept], [item[1] for item in kept], [item[2] for item in kept])
    if untyped:
        mend(batch.rows)
    return batch


def _records(unit: bytes, place: int, rest: Rest) -> Iterator[tuple[FileRecord, int, bytes]]:
    """Read a unit that is not plainly one record. Yield the records in it, and put all else in `rest`."""
    if _OTLP(unit):
        from . import otlp_json

        try:
            rest.spans.append((place, otlp_json.read(unit)))
            return
        except _NOT_READ:
            pass  # The general way below either reads it or says what is wrong.
    try:
        for value in objects_in(unit):
            yield from _dispatch(value, place, rest)
    except RecursionError:
        rest.damage.append((place, _TOO_DEEP))
    except Damaged as error:
        pieces = re.split(rb"(?<=\n)(?=\{)", unit.lstrip())
        if len(pieces) == 1:
            rest.damage.append((place, str(error)))
            return
        # An unindented brace starts a new document, after a torn one or after something else that was printed.
        for piece in pieces:
            yield from _records(piece, place, rest)
            place += piece.count(b"\n")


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


def _dispatch(value: dict[str, Any], place: int, rest: Rest) -> Iterator[tuple[FileRecord, int, bytes]]:
    if (span_type := value.get("span_type")) == "generation":
        row = Untyped(**{key: value[key] for key in FileRecord.__struct_fields__[:-1] if key in value})
        yield row, place, _as_text(value)
        return
    for kind, unread in _exports().take(value, place, rest) if span_type is None else [("other_span_types", value)]:
        _pass_over(kind, _as_text(unread), place, rest)


@cache
def _exports() -> ModuleType:
    """The dialects and adapters load only for input that has more than records."""
    return import_module(".exports", __package__)


def _as_text(value: dict[str, Any]) -> bytes:
    import json

    return json.dumps(value, separators=(",", ":")).encode()


def _pass_over(kind: str, text: bytes, place: int, rest: Rest) -> None:
    """Count a line that gave nothing. One that holds a stop reason may be a cut, so no gate may pass over it."""
    if kind != "requests" and _STOP_REASON(text):  # A request may quote an earlier reply.
        why = 'its span_type is not "generation"' if kind == "other_span_types" else "is no record, span or whole reply"
        rest.damage.append((place, f"it holds a stop reason, but {why}"))
        kind = "unread_reasons"
    rest.ignored[kind] += 1
