"""From a summary to the counts that results hold."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from msgspec.structs import asdict

from ..contract.advice import ADVICE, CURED_BY_A_CAP, Circumstance, is_unknown
from ..contract.file_rules import DUPLICATE_RECORD
from .moves import Findings, moves, quote_cap, quote_caps
from .result import CapCounts, Counts, Slot
from .scan.reading import Reading
from .stats.cap import DEFAULT_TARGET, Budget, budget_of
from .stats.piles import could_be_chance
from .tally.groups import NO_VALUE, Summaries
from .tally.shapes import TENTHS, Profile
from .tally.summary import Summary
from .tally.times import timestamp
from .tally.usage import CAPS_LISTED, Cap, Usage

_Profiles = list[tuple[Profile, int]]


def totals_of(summary: Summary, slots: Mapping[str, Slot], stored_twice: int = 0) -> Counts:
    """Add up all slots, given what `slots_of` made of each."""
    findings: Findings = Counter({("stored_twice", None): stored_twice})
    tokens: Counter[str] = Counter()
    for name, profiles in _by_slot(summary).items():
        findings += _findings(profiles, summary.usage[name], slots[name].budget)
        tokens.update(summary.usage[name].tokens)
    totals = _count(summary.profiles.items(), findings, tokens)
    quote_caps(totals.next_moves, slots)
    return totals


def _count(profiles: Iterable[tuple[Profile, int]], findings: Findings, tokens: Mapping[str, int]) -> Counts:
    causes: Counter[str] = Counter()
    for (cause, _), times in findings.items():
        causes[cause] += times
    reasons: Counter[str] = Counter()
    violations = Counter({DUPLICATE_RECORD: causes["stored_twice"]})
    forgiven: Counter[str] = Counter()
    gaps: Counter[str] = Counter()
    cap_use = [0] * (TENTHS + 1)
    truncated = unknown = open_tool_calls = 0
    for profile, times in profiles:
        reasons[profile.reason] += times
        truncated += profile.truncated * times
        unknown += (is_unknown(profile.reason) and not profile.recovered) * times
        open_tool_calls += profile.tool_call_open * times
        if profile.cap_use is not None:
            cap_use[profile.cap_use] += times
        for counter, keys in (
            (forgiven if profile.recovered else violations, profile.violations),
            (gaps, profile.gaps),
        ):
            for key in keys:
                counter[key] += times
    unreported = None if causes["recovered"] else 0
    return Counts(
        generations=reasons.total(),
        truncated=truncated,
        expected=causes["expected_cut"],
        recovered=causes["recovered"],
        recovered_output_tokens=tokens.get("recovered_output", unreported),
        recovered_prompt_tokens=tokens.get("recovered_prompt", unreported),
        recovered_violations=_commonest_first(forgiven),
        unknown=unknown,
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
    by_slot = _by_slot(summary)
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


def _by_slot(summary: Summary) -> dict[str, _Profiles]:
    by_slot: defaultdict[str, _Profiles] = defaultdict(list)
    for profile, times in summary.profiles.items():
        by_slot[profile.slot].append((profile, times))
    return by_slot


def _slot(profiles: _Profiles, usage: Usage, target: float) -> Slot:
    left_out: Counter[str] = Counter()
    cuts_left_out = 0
    for profile, times in profiles:
        if profile.sample not in ("whole", "cut"):
            left_out[profile.sample] += times
            cuts_left_out += times * (profile.sample != "expected" and (profile.is_cut or profile.truncated))
    budget = budget_of(usage, left_out, cuts_left_out, target)
    with_cuts = [limit for cap in usage.caps.values() if cap.cut for limit in (cap.lowest, cap.highest) if limit]
    slot = Slot(
        **asdict(_count(profiles, _findings(profiles, usage, budget), usage.tokens)),
        cut_caps=(min(with_cuts), max(with_cuts)) if with_cuts else None,
        caps=_caps(usage),
        budget=budget,
    )
    quote_cap(slot)
    return slot


def _findings(profiles: _Profiles, usage: Usage, budget: Budget) -> Findings:
    """Count a slot's causes, in the light of what only the whole slot shows."""
    circumstance: Circumstance = "runaway" if budget.action == "runaway" else None
    if budget.trend and budget.trend.state != "relapsed":
        circumstance = "cap_changed"
    belied = [(profile, times) for profile, times in profiles if "belied_reason" in profile.causes]
    only_on_cap = bool(belied) and all(profile.stops_on_cap for profile, _ in belied)
    is_blameless = only_on_cap and could_be_chance(sum(times for _, times in belied), usage)
    findings: Findings = Counter({("hidden_cap", None): budget.at_hidden_cap})
    for profile, times in profiles:
        for cause in profile.causes:
            if not (is_blameless and cause == "belied_reason"):
                findings[cause, (cause in CURED_BY_A_CAP and circumstance) or profile.circumstance] += times
    return findings


def _caps(usage: Usage) -> list[CapCounts]:
    """List the caps, highest first. Caps that are worked out for each call are too many, and are one range."""
    capped = [usage.caps[key] for key in sorted(usage.caps, reverse=True) if key and usage.caps[key].calls]
    if len(capped) > CAPS_LISTED:
        together = Cap(capped[0].lowest, capped[0].highest)
        for cap in capped:
            together.merge(cap)
        capped = [together]
    return [
        CapCounts(cap.lowest, cap.highest, cap.calls, cap.cut, timestamp(cap.first_cut), timestamp(cap.last_cut))
        for cap in (*capped, usage.caps.get(0))
        if cap and cap.calls
    ]


def _commonest_first(counter: Counter[str]) -> dict[str, int]:
    return dict(sorted((+counter).items(), key=lambda item: (-item[1], item[0])))
