"""Time several ways of doing one job, side by side."""

import gc
import random
import statistics
import time
from collections.abc import Callable, Mapping, Sequence


def race(contenders: Mapping[str, Callable[[], object]], calls: int, rounds: int = 41) -> dict[str, list[float]]:
    """Return microseconds a call for each round. Turns are shuffled, so that noise falls on all alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    order = random.Random(0)
    gc.collect()
    gc.freeze()
    for _ in range(rounds + 1):
        for name, work in order.sample(list(contenders.items()), len(contenders)):
            began = time.perf_counter()
            for _ in range(calls):
                work()
            times[name].append((time.perf_counter() - began) / calls * 1e6)
    return {name: values[1:] for name, values in times.items()}


def added(times: Mapping[str, Sequence[float]], name: str, baseline: str = "bare") -> float:
    """Return the median of what `name` took beyond the baseline in the same round."""
    return statistics.median(ours - bare for ours, bare in zip(times[name], times[baseline], strict=True))


def table(title: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a Markdown table."""
    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        cells = (f"{cell:,.{2 if abs(cell) < 10 else 1}f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
