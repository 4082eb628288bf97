"""Whether the source can speak for a population."""

from dataclasses import dataclass

import numpy as np

from pycqr.common.arrays import Flags
from pycqr.common.memo import memoised
from pycqr.common.messages import phrase
from pycqr.design.frames import listing
from pycqr.design.population import Population
from pycqr.errors import InputError, OverlapWarning, warn
from pycqr.estimands.fit import Fit
from pycqr.inference.overlap import supported_range
from pycqr.ratio.classifier import RatioModel


@dataclass(frozen=True)
class Unsupported:
    rows: Flags
    causes: dict[str, int]  # each variable at fault, and in how many rows

    @property
    def is_material(self) -> bool:
        """More than the stray rows that any new sample has."""
        return bool(self.rows.mean() > 0.01 and self.rows.sum() > 2)


@memoised
def ranges(fit: Fit) -> dict[str, tuple[float, float]]:
    if fit.stored.ranges is not None:
        return fit.stored.ranges
    table = fit.source.encoded.table
    return {name: supported_range(x) for name, x in table.items() if isinstance(x, np.ndarray)}


def out_of_range(fit: Fit, population: Population) -> Unsupported:
    rows, causes = np.zeros(len(population), dtype=bool), {}
    for name, (low, high) in ranges(fit).items():
        values = np.asarray(population.encoded.table[name])
        if (outside := (values < low) | (values > high)).any():
            rows |= outside
            causes[name] = int(outside.sum())
    return Unsupported(rows, causes)


@memoised
def unsupported(fit: Fit, population: Population) -> Unsupported:
    """Rows beyond a variable's range, or in a gap or a corner that the source lacks."""
    found, logs = out_of_range(fit, population), fit.ratio_to(population).estimate
    if logs is None:
        return found
    assert logs.source is not None and logs.target is not None
    # Likelier in the target than any but a stray source row, and by a wide margin.
    rarest = np.quantile(logs.source, 1 - 2 / len(logs.source), method="higher")
    isolated = (logs.target > max(rarest + 1, np.log(20))) & ~found.rows
    causes = dict(found.causes)
    if isolated.any():
        for name in _blame(fit, logs.model, population[isolated].thinned(200)):
            causes[name] = causes.get(name, 0) + int(isolated.sum())
    return Unsupported(found.rows | isolated, causes)


def check_overlap(fit: Fit) -> None:
    """Refuse a target that lies outside the source, and warn of one that partly does."""
    if not fit.target:
        return
    found = out_of_range(fit, fit.target)
    if found.rows.mean() < 0.95 and fit.settings.weighting == "pretrain":
        found = unsupported(fit, fit.target)
    count, share = int(found.rows.sum()), float(found.rows.mean())
    culprits = listing(sorted(found.causes, key=lambda name: -found.causes[name]))
    if share >= 0.95:
        raise InputError(
            f"The target lies outside the source in {culprits} ({share:.0%} of its rows), so no "
            "reweighting can help. Check that the units agree, or leave out a variable that only "
            "says which sample a row is from."
        )
    if found.is_material:
        warn(
            f"{count:,} target rows ({share:.1%}) lie outside the source in {culprits}. Their "
            "quantiles are extrapolations; " + phrase("unsupported") + " marks them.",
            OverlapWarning,
        )


def _blame(fit: Fit, model: RatioModel, rows: Population) -> list[str]:
    """The variables that, when swapped for source values, make these rows look most ordinary."""
    source, design = fit.source.encoded, fit.design
    donors = fit.settings.rng("blame").integers(len(source), size=len(rows))
    before, drops = model.log_ratio(rows.x), {}
    for name, values in source.table.items():
        try:
            swapped = design.vary(rows.encoded, name, values[donors])
        except InputError:  # a transform of several variables is undefined for the mixture
            continue
        drops[name] = float(np.mean(before - model.log_ratio(design.covariates(swapped))))
    most = max(drops.values(), default=0)
    return [name for name, drop in drops.items() if drop >= min(most, most / 2)]
