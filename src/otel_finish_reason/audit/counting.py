"""From a summary to the counts that results hold."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from msgspec.structs import asdict

from ..contract.advice import ADVICE, is_unknown
from .moves import Findings, moves, quote_cap
from .render.text import timestamp
from .result import CapCounts, Counts, Slot
from .scan.reading import Reading
from .stats.cap import DEFAULT_TARGET, budget_of
from .tally.groups import NO_VALUE, Summaries
from .tally.shapes import TENTHS, Profile
from .tally.summary import Summary
from .tally.usage import Cap, Usage

_CAPS_LISTED = 6


def count(profiles: Iterable[tuple[Profile, int]], duplicates: Mapping[str, int] | None = None) -> Counts:
    """Add up profiles. `duplicates` holds a violation that belongs to no single record."""
    reasons: Counter[str] = Counter()
    violations: Counter[str] = Counter(duplicates)
    gaps: Counter[str] = Counter()
    causes: Counter[str] = Counter(stored_twice=violations.total())
    findings: Findings = Counter({("stored_twice", None): violations.total()})
    cap_use = [0] * (TENTHS + 1)
    truncated = open_tool_calls = 0
    for profile, times in profiles:
        reasons[profile.reason] += times
        truncated += profile.truncated * times
        open_tool_calls += profile.tool_call_open * times
        if profile.cap_use is not None:
            cap_use[profile.cap_use] += times
        for counter, keys in ((violations, profile.violations), (gaps, profile.gaps), (causes, profile.causes)):
            for key in keys:
                counter[key] += times
        for cause in profile.causes:
            findings[cause, profile.circumstance] += times
    return Counts(
        generations=reasons.total(),
        truncated=truncated,
        expected=causes["expected_cut"],
        unknown=sum(times for reason, times in reasons.items() if is_unknown(reason)),
        open_tool_calls=open_tool_calls,
        finish_reasons=_commonest_first(reasons),
        violations=_commonest_first(violations),
        gaps=_commonest_first(gaps),
        causes={cause: causes[cause] for cause in ADVICE if causes[cause]},
        cap_use=cap_use,
        next_moves=moves(findings),
    )


def slots_of(
    summary: Summary, target: float = DEFAULT_TARGET, slot_targets: Mapping[str, float] | None = None
) -> dict[str, Slot]:
    """Count each slot, in order of name. A target is the share of cuts for which a cap is suggested."""
    summary.finish()
    by_slot: defaultdict[str, list[tuple[Profile, int]]] = defaultdict(list)
    for profile, times in summary.profiles.items():
        by_slot[profile.slot].append((profile, times))
    return {
        name: _slot(by_slot[name], summary.usage[name], (slot_targets or {}).get(name) or target)
        for name in sorted(by_slot)
    }


def groups_of(summaries: Summaries, reading: Reading, target: float = DEFAULT_TARGET) -> dict[str, Slot]:
    """Count each group, and note a key that no record has."""
    groups = slots_of(summaries.groups, target)
    for key in summaries.by:
        if groups and all(f"{key}={NO_VALUE}" in name for name in groups):
            reading.say(f"no record has a value for {key}, so it divides nothing")
    return groups


def _slot(profiles: list[tuple[Profile, int]], usage: Usage, target: float) -> Slot:
    left_out: Counter[str] = Counter()
    for profile, times in profiles:
        if profile.sample not in ("whole", "cut"):
            left_out[profile.sample] += times
    cut_elsewhere = sum(times for profile, times in profiles if profile.sample == "cut" and _met_other_limit(profile))
    with_cuts = [limit for cap in usage.caps.values() if cap.cut for limit in (cap.lowest, cap.highest) if limit]
    slot = Slot(
        **asdict(count(profiles)),
        cut_caps=(min(with_cuts), max(with_cuts)) if with_cuts else None,
        caps=_caps(usage),
        budget=budget_of(usage, left_out, cut_elsewhere, target),
    )
    quote_cap(slot)
    return slot


def _met_other_limit(profile: Profile) -> bool:
    is_short = profile.circumstance == "short_of_cap" and "spent_on_reasoning" not in profile.causes
    return is_short or "cut_below_cap" in profile.causes


def _caps(usage: Usage) -> list[CapCounts]:
    """List the caps, highest first. Caps that are worked out for each call are too many, and are one range."""
    capped = [usage.caps[key] for key in sorted(usage.caps, reverse=True) if key]
    if len(capped) > _CAPS_LISTED:
        together = Cap(capped[0].lowest, capped[0].highest)
        for cap in capped:
            together.merge(cap)
        capped = [together]
    return [
        CapCounts(cap.lowest, cap.highest, cap.calls, cap.cut, timestamp(cap.first_cut), timestamp(cap.last_cut))
        for cap in (*capped, usage.caps.get(0))
        if cap
    ]


def _commonest_first(counter: Counter[str]) -> dict[str, int]:
    return dict(sorted((+counter).items(), key=lambda item: (-item[1], item[0])))
