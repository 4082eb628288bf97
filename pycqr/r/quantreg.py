"""Run R's own `quantreg` from Python."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pycqr.common.arrays import Floats
from pycqr.design.frames import as_frame
from pycqr.errors import DataWarning, InputError, warn
from pycqr.inputs import arguments
from pycqr.questions.baselines import Baseline
from pycqr.r import session
from pycqr.r.handing import write_frame
from pycqr.result import Result, state_of

# The formula sees only the frame and R's packages, never a variable of the R session.
_FIT = """function(formula, data, tau, weights, method) {
    scope <- list2env(list(.weights = weights), parent = parent.env(globalenv()))
    formula <- stats::as.formula(formula, scope)
    call <- bquote(quantreg::rq(.(formula), .(tau), data, weights = .weights, method = .(method)))
    notes <- character()
    note <- function(warning) {
        notes <<- union(notes, conditionMessage(warning))
        invokeRestart("muffleWarning")
    }
    fit <- withCallingHandlers(eval(call, list(data = data), scope), warning = note)
    values <- as.matrix(fit$coefficients)
    list(fit, values, as.list(rownames(values)), as.list(notes))
}"""
_ERRORS = """function(fit, se) {
    parts <- suppressWarnings(summary(fit, se = se))
    if (inherits(parts, "summary.rq")) parts <- list(parts)
    do.call(cbind, lapply(parts, function(part) part$coefficients[, 2]))
}"""


@dataclass(frozen=True, eq=False, repr=False)
class RqResult:
    """What `quantreg::rq` found.

    Attributes
    ----------
    params
        The coefficients under R's names, with a column for each level.
    r_object
        The fit itself, for any other function of R.
    """

    params: pd.DataFrame
    r_object: Any

    def std_errors(self, se: str = "nid") -> pd.DataFrame:
        """The standard errors of `params`, from `summary.rq`."""
        arguments.choice(se, "se", ("nid", "iid", "ker", "boot"))
        errors = session.read(session.call(_ERRORS, self.r_object, se))
        return pd.DataFrame(errors, self.params.index, self.params.columns)

    def predict(self, newdata: Any) -> pd.DataFrame:
        """A row for each row of `newdata`, and a column for each level."""
        frame = as_frame(newdata, "newdata")
        source = "function(fit, newdata) as.matrix(stats::predict(fit, newdata))"
        quantiles = session.read(session.call(source, self.r_object, write_frame(frame)))
        return pd.DataFrame(quantiles, frame.index, self.params.columns)

    def __repr__(self) -> str:
        return f"quantreg::rq\n{self.params}"


def rq(
    formula: str, data: Any, *, tau: ArrayLike = 0.5, weights: Any = None, method: str = "br"
) -> RqResult:
    """Fit with `quantreg::rq`.

    Parameters
    ----------
    formula
        In R's syntax, such as `"y ~ log(x) + factor(g)"`. R runs it as code.
    weights
        A column name, a value for each row, or a pycqr fit to `data`: its rows and its training
        weights are then used.
    method
        As in `rq`: `"br"`, `"fn"` or `"pfn"`.
    """
    frame, levels = as_frame(data, "data"), arguments.taus(tau)
    arguments.choice(method, "method", ("br", "fn", "pfn"))
    if not isinstance(formula, str) or "~" not in formula:
        raise InputError(f"`formula` must be text such as 'y ~ x1 + x2', not {formula!r}.")
    values = None
    if isinstance(weights, Result):
        frame, values = _rows_of(weights, frame), weights.training_weights.to_numpy()
    elif weights is not None:
        values = arguments.weights(arguments.per_row(weights, "weights", frame, "data"), "weights")
    _require_quantreg()
    reply = session.call(_FIT, formula, write_frame(frame), list(levels), values, method)
    coefficients, terms, notes = (session.read(reply[k]) for k in (1, 2, 3))
    for note in notes:
        warn(f"quantreg: {note}", DataWarning)
    params = pd.DataFrame(coefficients, pd.Index(terms, name="term"), pd.Index(levels, name="tau"))
    return RqResult(params, reply[0])


def _rows_of(fit: Result, frame: pd.DataFrame) -> pd.DataFrame:
    source, is_whole = (
        state_of(fit).samples.source,
        state_of(fit).counts["source"].given == len(frame),
    )
    rows = frame.iloc[source.positions] if is_whole and source.positions is not None else frame
    if not (is_whole and rows.index.equals(source.labels)):
        raise InputError("With a fit as `weights`, `data` must be the frame that it was fitted to.")
    return rows


def _require_quantreg() -> None:
    session.require_package("quantreg", "In R, run: install.packages('quantreg')")


def _solve(x: Floats, y: Floats, tau: float) -> Floats:
    _require_quantreg()
    source = "function(x, y, tau) array(quantreg::rq.fit(x, y, tau, method = 'fn')$coefficients)"
    return np.asarray(session.read(session.call(source, x, y, tau)))


RQ = Baseline("quantreg", _solve)
