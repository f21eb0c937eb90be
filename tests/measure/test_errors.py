import pytest

from pulls import CASES, pull_spreads


@pytest.mark.parametrize("case", CASES)
def test_every_quoted_error_is_the_scatter_about_the_truth(case):
    spreads = pull_spreads(CASES[case], seed=2, beam=(5.0, 3.6, 25.0), count=14)
    assert len(spreads) >= 22
    for column, propagate_error in spreads.items():
        # A point's deconvolved size cannot fall below the truth, so its pulls have only one side.
        least = 0.5 if case.startswith("Point") and "DC_" in column else 0.75
        assert least < propagate_error < 1.3, column
