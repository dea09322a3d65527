"""The words for a slot's budget, which `check`, `budget` and the report share."""

from __future__ import annotations

from collections.abc import Iterator

from ..result import Budgets
from ..stats.cap import FEWEST_REPLIES, FEWEST_WHOLE, Budget
from .text import percent, plural, printable, sections

_LEFT_OUT = {
    "looping": "looping",
    "expected": "cut on purpose",
    "failed": "failed, filtered or unknown",
    "uncounted": "with no count of one reply",
    "continuing": "that made good an earlier call",
}
_RUNAWAY = "ever higher caps were filled at about the same rate, so the replies run away and a higher cap will not help"


def budget_lines(budgets: Budgets) -> Iterator[str]:
    for title, budget in sections(budgets.slots, budgets.groups).items():
        cap = f"cap {budget.cap}" if budget.cap else "no cap known"
        yield f"{printable(title)}: {_cuts(budget)}, {cap}"
        yield from (f"  {line}" for line in _details(budget))


def _cuts(budget: Budget) -> str:
    apart = f", {plural(budget.cuts_left_out, 'cut')} left out" if budget.cuts_left_out else ""
    if not budget.replies:
        return f"no reply that can be measured{apart}"
    return f"{budget.cut} of {budget.replies} replies cut ({percent(budget.cut / budget.replies)}){apart}"


def _details(budget: Budget) -> Iterator[str]:
    if budget.left_out:
        yield "left out: " + ", ".join(f"{count} {_LEFT_OUT[why]}" for why, count in budget.left_out.items())
    if lengths := percentiles(budget):
        yield f"output tokens: {lengths}"
    if budget.cut:
        yield f"spent on cut replies: {budget.cut_output_tokens} output tokens"
    yield from advice(budget)


def percentiles(budget: Budget) -> str | None:
    if not any(budget.percentiles.values()) and budget.suggested_cap is None:
        return None
    return ", ".join(
        f"{name} {'not seen' if length is None else length}" for name, length in budget.percentiles.items()
    )


def suggestion(budget: Budget, slot: str | None = None) -> str:
    """Say in brief what a move needs to know of the cap."""
    clauses = [clause for clause in (_trend(budget), _finding(budget)) if clause]
    if slot:
        clauses[0] = f"for slot {slot}, {clauses[0]}"
    return " ".join(map(_sentence, clauses))


def trend(budget: Budget) -> str:
    return _sentence(clause) if (clause := _trend(budget)) else ""


def advice(budget: Budget) -> Iterator[str]:
    """Say what to do about a cap, in whole sentences."""
    if budget.trend:
        yield trend(budget)
    if budget.cap_spared:
        yield f"The cap of {budget.cap} in the code would have cut {budget.cap_spared} more, but a higher one was sent."
    if budget.action == "too_little_data":
        yield f"Too little data: a suggestion takes {FEWEST_REPLIES} counted replies, {FEWEST_WHOLE} of them whole."
        if budget.cap_cuts * 2 > budget.cap_replies:
            yield "Most replies were cut. Try four times the cap, and measure again."
        elif budget.cuts_left_out:
            yield "Some cuts had to be left out; `finish-reason check` gives the next move for them."
    elif budget.action == "other_limit":
        yield "Most cuts came below the cap, so a higher cap will not help until the other limit is lifted."
    elif budget.action == "runaway":
        yield f"{_sentence(_RUNAWAY)} Look for a loop, or lower the reasoning effort."
    elif budget.action == "hidden_cap":
        yield f"{_sentence(_finding(budget))} Lift it there, and measure again."
    elif budget.action == "keep":
        record = "" if budget.trend else f", which has held cuts to {percent(budget.target)}"
        yield f"Keep the cap of {budget.cap}{record}."
        if budget.cuts_left_out:
            yield "That is without the cuts that were left out; `finish-reason check` gives the next move for them."
    elif budget.action == "lower":
        yield f"The cap could be lowered to {budget.suggested_cap}, which is twice the longest reply or more."
        gain = (budget.cap or 0) - (budget.suggested_cap or 0)
        yield f"That saves up to {gain} tokens on a runaway reply, and on any rate limit that counts the cap."
    else:
        yield f"{'Raise the' if budget.cap else 'Set a'} cap. {_sentence(_finding(budget))}"
        if budget.added_output_tokens:
            yield f"Over these replies, it would add about {budget.added_output_tokens} output tokens."
    if budget.other_caps:
        others = ", ".join(str(cap or "none") for cap in budget.other_caps)
        yield f"This is about the calls with {_named(budget.cap)}. Other caps that may still be in use: {others}."


def _finding(budget: Budget) -> str:
    target = percent(budget.target)
    if budget.action == "runaway":
        return _RUNAWAY
    if budget.action == "hidden_cap":
        pile = f"{budget.at_hidden_cap} replies stop at exactly {budget.hidden_cap} tokens and none is longer"
        return f"{pile}, so a gateway or the server seems to have a cap of its own"
    if budget.action == "set" and not budget.added_output_tokens:
        return f"a cap of {budget.suggested_cap} leaves room for every reply that was seen"
    if budget.action in ("raise", "set"):
        basis = "an estimate beyond what was seen, likely" if budget.extrapolated else "likely"
        which = f" in place of {budget.cap or 'none'}" if budget.other_caps else ""
        doubt = f"{basis} {budget.low} to {budget.high}"
        return f"a cap of {budget.suggested_cap}{which} should hold cuts to {target} ({doubt})"
    return "" if budget.trend else f"a cap of {budget.cap} already holds cuts to {target}"


def _trend(budget: Budget) -> str:
    if budget.trend is None:
        return ""
    state, since, former = budget.trend.state, budget.trend.since or "an unknown time", _named(budget.trend.former_cap)
    if state == "relapsed" and budget.trend.former_cap == budget.cap:
        return f"cuts have come back under {former} since about {since}; use --since to judge those calls alone"
    if state == "relapsed":
        return f"cuts have come back: they had fallen with {former}, which was last sent at {since}"
    now = f"{budget.cap_cuts} of {budget.cap_replies} replies are cut with {_named(budget.cap)}"
    verdict = "this is fixed" if state == "fixed" else "it is too early to call this fixed"
    return f"{verdict}: calls with {former} ended at {since}, and {now}"


def _named(cap: int | None) -> str:
    return f"a cap of {cap}" if cap else "no cap"


def _sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."
