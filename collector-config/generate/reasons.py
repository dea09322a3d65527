"""From the native values in `reasons` to `reason` and `native`, by the package's table."""

from __future__ import annotations

from collections.abc import Iterable

from detect import DIALECT
from dialects import REASONS
from ottl import Group, at, cache, copy, default, fact, first_attribute, literal, matches, put, replace

from otel_finish_reason.contract.reasons import ABSENT, API_REASONS, GRAVITY, NATIVE_REASONS

REASON, NATIVE = fact("reason"), fact("native")

_LISTED = cache("listed")
_PROVIDERS = {"gemini": r"(?:gcp\.)?gemini", "vertex": r"(?:gcp\.)?vertex_ai", "xai": "x_?ai", "vllm": "vllm"}
_NATURAL = ("tool_calls", "stop")


def groups() -> list[Group]:
    return [_one_plain_value(), _any_values()]


def _words(reasons: Iterable[str]) -> list[str]:
    return sorted(word for word, reason in NATIVE_REASONS.items() if reason in reasons)


def _one_plain_value() -> Group:
    def is_in_table(reason: str) -> str:
        return f"Index({literal(''.join(literal([word]) for word in _words([reason])))}, {_LISTED}) >= 0"

    return Group(
        "The reason table, for one value spelled as the table spells it.",
        f"{DIALECT} != nil and {REASONS} != nil",
        [
            put(_LISTED, f"ToLowerCase(String({REASONS}))"),
            *(default(REASON, literal(reason), is_in_table(reason)) for reason in reversed(GRAVITY)),
            put(NATIVE, at(REASONS, 0), f"{REASON} != nil"),
        ],
    )


def _any_values() -> Group:
    def spelled(reasons: Iterable[str]) -> str:
        return f"(?:{'|'.join(_words(reasons))})"

    def quoted(value: str) -> str:
        """A pattern for one item of the list, perhaps in an enum's repr, whose angle brackets String() escapes."""
        return rf'" *(?:(?:\\u003c)?(?:\w+\.)+)?{value}(?:: [^"]*\\u003e)? *"'

    def holds(reason: str, others: Iterable[str]) -> str:
        """Some choice has this reason, or a value merged from it and `others`."""
        return matches(_LISTED, quoted(f"{spelled(others)}*{spelled([reason])}{spelled(others)}*"))

    natural = matches(_LISTED, rf"^\[(?:{quoted(f'{spelled(_NATURAL)}+')},?)+\]$")
    absent = "|".join(["null", *(quoted(word) for word in sorted(ABSENT))])
    provider = first_attribute("gen_ai.provider.name", "gen_ai.system")
    numbers = [
        replace(_LISTED, rf'"?\b(?:{"|".join(codes)})\b"?', literal(reason), matches(provider, f"(?i)^{pattern}$"))
        for api, pattern in _PROVIDERS.items()
        for reason in GRAVITY
        if (codes := [code for code, meaning in API_REASONS[api].items() if meaning == reason])
    ]
    gravest = cache("gravest", "native")
    return Group(
        "The table again, for several choices, enums, numbers and merged values. The gravest wins.",
        f"{DIALECT} != nil and {REASONS} != nil and {REASON} == nil",
        [
            put(_LISTED, f"ToLowerCase(String({REASONS}))"),
            replace(_LISTED, r'\\[\\"]', "?"),  # so that every quote begins or ends an item
            replace(_LISTED, "-", "_"),
            replace(_LISTED, r'_filter: ?\w+"', '_filter"'),  # Gemini's OpenAI endpoint adds a detail
            put(cache("numbered"), matches(_LISTED, r'^\["?\d')),
            *(f"{statement} and {cache('numbered')} == true" for statement in numbers),
            default(fact("choices"), f"Len({REASONS})"),
            put(REASONS, "nil", matches(_LISTED, rf"^\[(?:(?:{absent}),?)*\]$")),
            *(
                default(REASON, literal(reason), holds(reason, GRAVITY))
                for reason in GRAVITY[: GRAVITY.index("unknown")]
            ),
            default(REASON, '"unknown"', f"not {natural}"),
            default(REASON, '"tool_calls"', holds("tool_calls", _NATURAL)),
            default(REASON, '"stop"'),
            put(NATIVE, f"String({at(REASONS, 0)})", f"{REASONS} != nil"),
            *(
                put(
                    cache("gravest"),
                    f"ExtractPatterns(String({REASONS}), {literal(_native_of(spelled([reason])))})",
                    f"{REASON} == {literal(reason)}",
                )
                for reason in GRAVITY[:-1]
            ),
            copy(NATIVE, gravest),
            default(NATIVE, REASON, f"{REASONS} != nil"),
        ],
    )


def _native_of(words: str) -> str:
    return rf'(?i)"(?P<native>(?:\w+\.)*{words.replace("_", "[-_]")})"'
