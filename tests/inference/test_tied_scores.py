"""A point mass gives many held-out rows one score."""

import numpy as np
import pytest

from pycqr.inference.conformal import Calibration


@pytest.mark.parametrize("side", ["both", "lower"])
def test_an_interval_holds_the_tied_scores_that_it_ends_on(side):
    for tied in np.linspace(0.6, 0.7, 15):
        scores = np.r_[np.full(300, -tied), np.linspace(-0.5, 0.5, 700)]
        learned = Calibration.learn(scores, scores, np.ones(1_000), 0.0)
        low = learned.ends(0.9, side, np.ones(1))[0, 0]
        assert -1.006 * tied <= low <= -tied
