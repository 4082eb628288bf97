"""The arguments that most questions share, cast as the fit needs them."""

from typing import Any

import pandas as pd

from pycqr.common.arrays import Taus
from pycqr.design.frames import as_frame
from pycqr.design.population import Population
from pycqr.fit import overlap
from pycqr.fit.state import Fit, RatioFit
from pycqr.inputs import arguments


def asked_taus(fit: Fit, tau: Any) -> Taus:
    return fit.taus if tau is None else arguments.taus(tau)


def source_index(fit: RatioFit) -> pd.Index:
    labels = fit.samples.source.labels
    assert labels is not None
    return labels.copy()


def new_rows(fit: RatioFit, newdata: Any) -> tuple[pd.Index, Population]:
    """Their labels and the encoded rows. `None` stands for the source's."""
    if newdata is None:
        return source_index(fit), fit.source
    frame = as_frame(newdata, "newdata")
    rows = Population.of(fit.design, fit.design.encode(frame, "newdata"))
    overlap.warn_of_unseen(rows)
    return frame.index, rows
