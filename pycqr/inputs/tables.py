"""A target given as a frequency table: one row for each cell, with its count."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats
from pycqr.design.population import Population
from pycqr.inputs.samples import RowCounts, Sample

# A table that counts more people than this is so exact that the source's error is all that shows.
_MOST_ROWS, _ROWS_PER_SOURCE_ROW, _FEWEST_ROWS = 200_000, 10, 20_000
_COLLISIONS = 5  # the expected repeats whose absence shows that rows are cells and not a sample


def is_table(target: Population, source: Population) -> bool:
    """Weighted rows that never repeat, although as many rows of the source surely would."""
    if target.design_weights is None or len(target) > _FEWEST_ROWS or not source.design.variables:
        return False
    cells, rows = (pd.DataFrame(x.encoded.table) for x in (target, source.thinned(2_000)))
    sizes = rows.groupby(list(rows), observed=True, dropna=False).size()
    repeats = (sizes * (sizes - 1)).sum() / len(rows) ** 2 * len(cells) ** 2 / 2
    return bool(repeats > _COLLISIONS and not cells.duplicated().any())


def spread_out(
    sample: Sample, counts: RowCounts, frequencies: Floats, source: Population
) -> tuple[Sample, RowCounts]:
    """Each cell as its count of rows, or as fewer and heavier ones in a large table."""
    most = np.clip(_ROWS_PER_SOURCE_ROW * len(source), _FEWEST_ROWS, _MOST_ROWS)
    # Shares or weighted totals say nothing of the sample behind them, and are taken as exact.
    total = min(frequencies.sum(), most) if (frequencies % 1 == 0).all() else most
    copies = np.maximum(np.round(frequencies / frequencies.sum() * total), 1).astype(int)
    rows = np.repeat(np.arange(len(copies)), copies)
    weights = (frequencies / copies)[rows]
    population = replace(sample.population[rows], design_weights=None)
    if np.ptp(weights):
        population = population.weighted(weights)
    positions = rows if sample.positions is None else sample.positions[rows]
    counts = replace(
        counts, has_design_weights=False, counted=float(frequencies.sum()), copies=len(rows)
    )
    return replace(sample, population=population, positions=positions), counts
