import pytest

from pocketrl.interval import estimate, student_t


@pytest.mark.parametrize(
    ("freedom", "t"), [(1, 12.706), (2, 4.303), (4, 2.776), (9, 2.262), (30, 2.042), (99_999, 1.96)]
)
def test_students_t_matches_the_tables(freedom, t):
    assert student_t(freedom) == pytest.approx(t, abs=1e-3)


def test_an_interval_worked_by_hand():
    assert estimate([1, 2, 3, 4, 5]) == pytest.approx((3, 3 - 1.963, 3 + 1.963), abs=1e-3)


def test_one_sample_has_no_interval():
    assert estimate([4.0]) == (4, None, None)
