"""Each arm of a treatment as a source of its own, which must stand for the whole population."""

from dataclasses import dataclass, replace

import numpy as np

from pycqr.common.arrays import Flags, Floats, renumbered
from pycqr.common.memo import memoised
from pycqr.design.frames import listing
from pycqr.design.population import Population
from pycqr.errors import InputError, OverlapWarning, warn
from pycqr.estimands import overlap
from pycqr.estimands.fit import Fit, ratio_to
from pycqr.estimands.overlap import Unsupported
from pycqr.estimands.stored import Stored
from pycqr.inputs.samples import Sample, Samples
from pycqr.inputs.treatment import arms as read_arms
from pycqr.inputs.treatment import assigned


@dataclass(frozen=True, eq=False)
class Arm:
    label: str
    members: Flags  # of the source's rows
    fit: Fit  # stage 1 alone, from those rows to the population

    @property
    def weights(self) -> Floats:
        """At every source row: the ratio over the propensity in the arm, and zero outside it."""
        weights = np.zeros(len(self.members))
        weights[self.members] = self.fit.ratio.inference_weights(self.fit.source)
        return weights

    @property
    def unsupported(self) -> Unsupported:
        """The population's rows that are like none in the arm."""
        fit = self.fit
        found, rows = overlap.unsupported(fit, fit.population), fit.population.encoded.table
        flags, causes = found.rows, dict(found.causes)
        for name, variable in fit.design.variables.items():
            if variable.levels and name != fit.design.treatment:
                seen, wanted = (getattr(x[name], "codes") for x in (fit.source.encoded.table, rows))  # noqa: B009
                if (lacking := ~np.isin(wanted, seen)).any():
                    flags, causes[name] = flags | lacking, int(lacking.sum())
        return Unsupported(flags, causes)

    def given_to(self, rows: Population) -> Population:
        return assigned(rows, self.fit.source, np.zeros(len(rows), dtype=int))


@memoised
def arms(fit: Fit) -> tuple[Arm, ...]:
    """The reference arm comes first. There are none without a treatment."""
    if fit.design.treatment is None:
        return ()
    labels, codes = read_arms(fit.source)
    return tuple(_arm(fit, str(label), codes == code) for code, label in enumerate(labels))


def _arm(fit: Fit, label: str, members: Flags) -> Arm:
    folds = renumbered(fit.samples.folds, members)
    assert folds is not None
    if not folds.any():  # so few clusters that one fold holds them all
        folds = fit.source[members].clusters
        assert folds is not None
    samples = Samples(Sample(fit.source[members]), folds, target=Sample(fit.population))
    ratio = ratio_to(fit.population, samples, fit.settings)
    return Arm(
        label,
        members,
        replace(fit, ratio=ratio, trained=None, kept_samples=samples, stored=Stored()),
    )


def check_arms(fit: Fit) -> None:
    """Refuse an arm that is nothing like the population, and warn of one that misses a part."""
    for arm in arms(fit):
        found = arm.unsupported
        text = (
            f"The arm {arm.label!r} has no rows like {found.rows.mean():.0%} of the population, "
            f"in {listing(sorted(found.causes, key=lambda name: -found.causes[name]))}"
        )
        if found.rows.mean() >= 0.95:
            raise InputError(
                f"{text}, so its effect cannot be told from theirs. Leave out a variable that "
                "follows from the treatment, or choose a `target` that every arm covers."
            )
        if found.is_material:
            warn(
                f"{text}. Its quantiles there are the model's extrapolation; choose a `target` "
                "that every arm covers.",
                OverlapWarning,
            )
