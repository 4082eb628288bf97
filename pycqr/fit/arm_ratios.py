"""Stage 1 for each arm of a treatment: from the arm's rows to the whole population."""

from pycqr.common.arrays import Flags, renumbered
from pycqr.common.memo import memoised
from pycqr.fit.state import RatioFit, ratio_to
from pycqr.inputs.samples import Sample, Samples
from pycqr.inputs.treatment import arm_codes


@memoised
def arm_fits(fit: RatioFit) -> tuple[tuple[str, Flags, RatioFit], ...]:
    """Each arm's label, its rows among the source's, and a fit with those as its source."""
    if fit.design.treatment is None:
        return ()
    labels, codes = arm_codes(fit.source)
    return tuple(
        (str(label), codes == code, _from_rows(fit, codes == code))
        for code, label in enumerate(labels)
    )


def _from_rows(fit: RatioFit, members: Flags) -> RatioFit:
    folds = renumbered(fit.samples.folds, members)
    assert folds is not None
    if not folds.any():  # so few clusters that one fold holds them all
        folds = fit.source[members].sampling.clusters
        assert folds is not None
    samples = Samples(Sample(fit.source[members]), folds, target=Sample(fit.population))
    ratio = ratio_to(fit.population, samples, fit.settings)
    return RatioFit(fit.design, fit.settings, fit.counts, fit.columns, ratio, samples)
