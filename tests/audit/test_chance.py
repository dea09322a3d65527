import random

import pytest

from otel_finish_reason.audit.stats.chance import Share, change_point, p_value


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ((3, 4), (1, 4), 34 / 70),  # Fisher's tea tasting
        ((0, 10), (10, 10), 2 / 184_756),
        ((0, 5), (0, 9), 1),
        ((0, 0), (1, 2), 1),
        ((50_000, 1_000_000), (50_604, 1_000_000), 0.0511),  # 1.95 standard errors
    ],
)
def test_the_p_value(one, other, expected):
    assert p_value(Share(*one), Share(*other)) == pytest.approx(expected, rel=0.01)


def intervals(chance, *rates):
    return [Share(sum(chance.random() < rate for _ in range(50)), 50) for rate in rates]


def test_a_step_is_found_where_it_is():
    assert change_point(intervals(random.Random(0), *[0.02] * 20, *[0.4] * 10)).interval == 20


def test_a_steady_rate_seldom_shows_a_step():
    assert sum(change_point(intervals(random.Random(seed), *[0.05] * 30)) is not None for seed in range(60)) <= 3
