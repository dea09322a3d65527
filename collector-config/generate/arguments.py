"""Tell a tool call's arguments that were cut short from ones that are whole or malformed.

No pattern can follow JSON's nesting, so each finished value is replaced by a letter, from the inside out, and what is
left must be containers that were opened properly. The letters are control characters, which JSON never holds bare.
"""

from __future__ import annotations

from ottl import Group, cache, fact, first, matches, put, replace

_DEEPEST = 8
"""A finished value nested deeper than this makes the arguments count as malformed, which opens no call."""

_KEY, _VALUE = "\x01", "\x02"
_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*'
_INTEGER = r"-?(?:0|[1-9]\d*)"
_ANY = r"[\x01\x02]"
_MEMBER = rf"\x01:{_ANY}"


def groups() -> list[Group]:
    text, arguments = cache("text"), first(fact("arguments"), fact("clippable"))
    broken = f"{text} != nil"
    cut_scalar = rf"(?:-|{_INTEGER}(?:\.|(?:\.\d+)?[eE][+-]?)|tru?|t|fals?|fa?|nul?|n)"
    opened = rf"(?:\[(?:{_ANY},)*|\{{(?:{_MEMBER},)*\x01:)"
    in_an_object = rf"\{{(?:{_MEMBER},)*\x01?"
    return [
        Group(
            "Are the last tool call's arguments an unfinished JSON prefix?",
            f"{fact('has_call')} == true and IsString({arguments})",
            [
                put(cache("parsed"), f"ParseJSON({arguments})"),
                put(
                    text, arguments, f"{cache('parsed')} == nil", f"not {matches(arguments, '[' + _KEY + _VALUE + ']')}"
                ),
                replace(text, rf'{_STRING}(?:"|(?:\\(?:u[0-9a-fA-F]{{0,3}})?)?$)', _KEY, broken),
                replace(text, rf"([\[:,]\s*){cut_scalar}$", "${1}" + _VALUE, broken),
                replace(text, rf"{_INTEGER}(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null", _VALUE, broken),
                replace(text, r"[ \t\r\n]+", "", broken),
                *[replace(text, rf"\[(?:{_ANY}(?:,{_ANY})*)?\]|\{{(?:{_MEMBER}(?:,{_MEMBER})*)?\}}", _VALUE, broken)]
                * _DEEPEST,
                put(fact("unfinished"), "true", matches(text, rf"^(?:{opened}+{_ANY}?|{opened}*{in_an_object})$")),
            ],
        )
    ]
