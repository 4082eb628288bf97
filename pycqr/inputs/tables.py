"""A target given as a frequency table: one row for each cell, with its count."""

from dataclasses import replace

import numpy as np

from pycqr.common.arrays import Floats
from pycqr.design.population import Population
from pycqr.errors import DataWarning, InputError, warn
from pycqr.inputs.samples import RowCounts, Sample
from pycqr.models.learner import FEWEST_ROWS

# A table that counts more people than this is so exact that the source's error is all that shows.
_MOST_ROWS, _ROWS_PER_SOURCE_ROW, _FEWEST_ROWS = 200_000, 10, 20_000


def spread_out(
    sample: Sample, counts: RowCounts, frequencies: Floats, source: Population
) -> tuple[Sample, RowCounts]:
    """Each cell as its count of rows, or as fewer and heavier ones in a large table."""
    most = np.clip(_ROWS_PER_SOURCE_ROW * len(source), _FEWEST_ROWS, _MOST_ROWS)
    people = float(frequencies.sum())
    if people < FEWEST_ROWS:
        raise InputError(
            f"`target_counts` adds up to {people:.6g}; describing a population takes at least "
            f"{FEWEST_ROWS}. Multiply shares by the size of the sample or the census behind them."
        )
    if not np.allclose(frequencies, frequencies.round(), 1e-9, 1e-6):
        warn(
            f"`target_counts` are not whole numbers. Standard errors take them for {people:,.0f} "
            "people; scale percentages or weighted totals to the size of the sample behind them.",
            DataWarning,
        )
    total = min(people, most)
    copies = np.maximum(np.round(frequencies / frequencies.sum() * total), 1).astype(int)
    rows = np.repeat(np.arange(len(copies)), copies)
    weights = (frequencies / copies)[rows]
    population = sample.population[rows].weighted(weights)
    positions = rows if sample.positions is None else sample.positions[rows]
    counts = replace(counts, has_design_weights=False, counted=people, copies=len(rows))
    return replace(sample, population=population, positions=positions), counts
