"""Held-out source rows, which every statement about a population is checked against."""

from pycqr.common.memo import memoised
from pycqr.design.population import Population
from pycqr.fit.state import RatioFit


@memoised
def held_out_rows(fit: RatioFit) -> Population:
    """The rows that the model has held-out curves for, weighted to stand for the population."""
    rows = fit.training.held_rows
    return fit.source[rows].weighted(fit.ratio.inference_weights(fit.source)[rows])
