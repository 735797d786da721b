import numpy as np
import pytest

from pocketdemos.captions import brief
from pocketdemos.charts import ticks
from pocketdemos.curve import BINS, Curve


def test_a_long_run_stays_small_and_true():
    curve = Curve()
    for steps in np.arange(1_000_000).reshape(100, -1):
        curve.add(steps, 2.0 * steps)
    means, samples = curve.means(), curve.samples()
    assert len(curve) == 1_000_000
    assert BINS / 2 <= len(means) <= BINS
    assert means[-1] == pytest.approx((1e6, 2e6), rel=0.04)
    np.testing.assert_allclose(samples[:, 1], 2 * samples[:, 0], atol=2 * 4096)


def test_the_mean_is_of_the_latest_values_and_skips_nan():
    curve = Curve()
    assert len(curve.means()) == 0
    curve.add([1, 2, 3, 4, 5, 6], [100, 1, 2, np.nan, 3, 6])
    assert curve.means()[-1].tolist() == [6, 3]


def test_labels_are_round():
    assert ticks(-1.04, 43, 5) == [0, 10, 20, 30, 40]
    assert [brief(n) for n in (7, 999.7, 12_345, 999_999, 4_560_000)] == ["7", "1k", "12.3k", "1M", "4.56M"]
