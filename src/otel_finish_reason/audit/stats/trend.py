"""Which of a slot's caps are in force now, and what its earlier ones show: a fix, a relapse or a runaway."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from math import sqrt
from typing import Literal

import msgspec

from ..tally.times import timestamp
from ..tally.usage import BINS, CAPS_LISTED, Cap, Usage
from .chance import SIGNIFICANCE, Share, at_least, p_value_of_rise

_SURE = 0.001
_FEWEST_CALLS_AMONG_MANY = 20
_HIGHER_BY = 1.5

State = Literal["fixed", "unconfirmed", "relapsed"]


class Trend(msgspec.Struct):
    state: State
    since: str | None
    former_cap: int | None
    """The cap that cut replies before a fix, or that held them before a relapse."""


def in_force(caps: Sequence[Cap]) -> list[Cap]:
    """Leave out the caps that the slot has stopped sending. One whose calls have no time may still be in use."""
    dated = [cap for cap in caps if cap.first <= cap.last]
    # Among caps that are worked out for each call, any rare one looks as if it had been given up.
    fewest = _FEWEST_CALLS_AMONG_MANY if len(caps) > CAPS_LISTED else 1
    return [cap for cap in caps if cap.first > cap.last or cap.replies < fewest or not _was_given_up(cap, dated)]


def trend_of(cap: Cap, now: Sequence[Cap], former: Sequence[Cap], target: float, *, too_low: bool) -> Trend | None:
    """Compare the cap in question, and all those in force `now`, with the `former` ones."""
    cutting = [each for each in former if each.is_over(target)]
    if surge := since_relapse(cap, former, target):
        return Trend("relapsed", timestamp(surge.first), cap.highest)
    if cap.is_over(target):
        held = [each for each in former if _is_respite(each, cap, [*cutting, cap])]
        return _after("relapsed", held) if held else None
    # A loop says nothing about the cap, but a slot that still has them is not fixed.
    if too_low or not cutting or sum(each.cut for each in now) > target * sum(each.calls for each in now):
        return None
    return _after("fixed" if _is_lower(_share(now), _share(cutting)) else "unconfirmed", cutting)


def is_runaway(cap: Cap, usage: Usage) -> bool:
    """Tell whether replies that pass one cap go on to fill much higher ones too, at about the same rate."""
    caps = [each for each in usage.caps.values() if each.highest]
    for low in sorted(caps, key=lambda each: (-each.filled, each.highest))[:CAPS_LISTED]:
        limit = low.highest or 0
        below, above = _share([low]), _share([each for each in caps if (each.highest or 0) >= _HIGHER_BY * limit])
        # Where most replies are cut, every cap was simply too low.
        if limit > (cap.highest or 0) or not below.cut or max(below.rate, above.rate) >= 0.5:
            continue
        ended = sum(count for length, count in usage.lengths()[0].items() if length >= BINS[limit])
        mostly_filled = above.cut >= 4 * ended and above.cut - ended > 2 * sqrt(above.cut + ended)
        if mostly_filled and (above.rate * 2 >= below.rate or not _is_lower(above, below)):
            return True
    return False


def _after(state: State, former: Sequence[Cap]) -> Trend:
    last = max(former, key=lambda each: each.last)
    return Trend(state, timestamp(last.last), last.highest)


def _share(caps: Sequence[Cap]) -> Share:
    return Share(sum(cap.filled for cap in caps), sum(cap.replies for cap in caps))


def _is_lower(one: Share, other: Share) -> bool:
    return p_value_of_rise(one, other) < SIGNIFICANCE


def _replies_after(cap: Cap, time: float) -> float:
    """Estimate it from the first and the last, as if they had come at an even pace."""
    if time >= cap.last:
        return 0
    return cap.replies if time < cap.first else cap.replies * (cap.last - time) / (cap.last - cap.first)


def _was_given_up(cap: Cap, dated: Sequence[Cap]) -> bool:
    """Tell whether more calls have gone by without this cap than its share of the traffic allows."""
    others = [each for each in dated if each is not cap]
    since = sum(_replies_after(each, cap.last) for each in others)
    meanwhile = sum(_replies_after(each, cap.first) for each in others) - since
    if (1 - cap.replies / (cap.replies + meanwhile + 1)) ** since >= _SURE:
        return False
    # A job that runs now and then beside the other traffic has been quiet for as long before.
    latest = max(others, key=lambda each: each.last)
    pauses = [end - start for start, end in pairwise(sorted(cap.cut_times())) if start >= latest.first]
    return latest.last - cap.last > max(pauses, default=0)


def _is_respite(former: Cap, cap: Cap, cutting: Sequence[Cap]) -> bool:
    """Tell whether cuts had begun before a former cap, and fell away while it was sent."""
    margin = (former.last - former.first) / 4  # Old and new caps overlap while a deploy rolls out.
    return (
        any(min(each.cut_times(), default=former.first) < former.first for each in cutting)
        and not any(former.first + margin <= time <= former.last - margin for time in cap.cut_times())
        and _is_lower(_share([former]), _share([cap]))
    )


def since_relapse(cap: Cap, former: Sequence[Cap], target: float) -> Cap | None:
    """Return a cap's latest calls where it had cured the cuts and they came back, which its whole rate may hide."""
    if not any(each.is_over(target) for each in former):
        return None
    earlier = 0
    for time, count in sorted(cap.cut_times().items()):
        later, after = cap.filled - earlier, _replies_after(cap, time) + 1
        before = max(cap.replies - after, 0)
        # The pace of calls is only estimated, so the rate must be far from the target on both counts.
        is_over = later > 3 * target * after and at_least(later, cap.filled * after / cap.replies) < _SURE**2
        if is_over and earlier <= target * before:
            return msgspec.structs.replace(cap, first=time, filled=later, replies=max(round(after), later))
        earlier += count
    return None
