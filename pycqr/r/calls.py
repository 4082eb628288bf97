"""What the R package's methods ask of a fit, in the shapes and with the names that R uses."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc

import pycqr
from pycqr.common.arrays import Floats
from pycqr.design.r_formula import INTERCEPT
from pycqr.fit import overlap
from pycqr.fit.requests import asked_taus, new_rows
from pycqr.inputs import arguments
from pycqr.questions import bands, rq_process
from pycqr.questions import coefficients as linear
from pycqr.questions.baselines import Baseline
from pycqr.questions.held_out_fit import performance
from pycqr.questions.parameters import asked_errors, parameter_estimates, parameters_of
from pycqr.r.wording import for_r
from pycqr.report import plots
from pycqr.result import Result, state_of

Options = Mapping[str, Any] | None


def member(fit: Result, name: str, options: Options = None) -> Any:
    """Any attribute or method of the result."""
    answer = getattr(fit, name)
    if callable(answer):
        answer = answer(**(options or {}))
    if isinstance(answer, pd.DataFrame) and answer.columns.name == "tau":
        return {"tau": answer.columns.to_numpy(float), "values": answer.to_numpy()}
    return renamed(fit, answer)


def coefficients(fit: Result) -> dict[str, Any]:
    params = fit.params
    return {"terms": _r_terms(fit, params.index), "values": params.to_numpy()}


def covariances(fit: Result, se: Any = None) -> list[Floats]:
    return [block.to_numpy() for block in fit.cov_params(se).values()]


def estimates(fit: Result, options: Options) -> pd.DataFrame:
    return _with_statistic(renamed(fit, fit.params_table(**(options or {}))))


def summary(fit: Result, options: Options) -> dict[str, Any]:
    report = fit.summary(**(options or {}))
    parts = {field.name: renamed(fit, getattr(report, field.name)) for field in fields(report)}
    return {
        **parts,
        "effects": _with_statistic(parts["effects"]),
        "notes": [for_r(note) for note in report.notes],
        "populations": {title: renamed(fit, x) for title, x in report.populations.items()},
        "df": _residual_df(fit, (options or {}).get("se")),
    }


def equality(fit: Result, options: Mapping[str, Any]) -> pd.DataFrame:
    table = renamed(fit, fit.equality_test(**options))
    table = table[table["term"] != INTERCEPT]
    if (
        fit.method != "linear"
        or not linear.is_classical(state_of(fit))
        or _has_clusters(options["se"])
    ):
        return table.assign(residual_df=_residual_df(fit, options["se"]))
    # anova.rq counts each row once for each level.
    df = fit.nobs * len(options["tau"]) - table["df"]
    return table.assign(residual_df=df, p_value=fdtrc(table["df"], df, table["statistic"]))


def glance(fit: Result) -> pd.DataFrame:
    table = performance(state_of(fit))[["tau", "loss", "pseudo_r2", "coverage"]]
    return table.assign(nobs=fit.nobs, ess=fit.shift.ess)


def confidence_band(
    fit: Result, newdata: Any, level: Any, tau: Any = None, se: Any = None, kind: Any = None
) -> dict[str, Floats]:
    """Matrices of rows by taus. A script that names `se` or a `kind` of limits gets rq's."""
    taus = asked_taus(state_of(fit), tau)
    if kind is None and (se is None or state_of(fit).is_adjusted):
        table = fit.confidence_band(newdata, tau, level, se)
        columns = ("estimate", "std_error", "conf_low", "conf_high")
        band = bands.Band(*(table[name].to_numpy().reshape(-1, len(taus)) for name in columns))
    else:
        rows, confidence = (
            new_rows(state_of(fit), newdata)[1],
            arguments.probability(level, "level"),
        )
        overlap.warn_of_extrapolation(state_of(fit), rows)
        band = rq_process.line_band(
            state_of(fit), rows, taus, confidence, asked_errors(state_of(fit), se), kind
        )
    names = ("values", "errors", "lower", "upper")
    return {"tau": np.array(taus), **dict(zip(names, band, strict=True))}


def compare(fit: Result, test: Any = None, baseline: Any = "auto") -> dict[str, Any]:
    table = fit.compare(test, baseline=_baseline(baseline), quiet=True)
    return {"table": table, "verdict": table.attrs["verdict"]}


def shift(fit: Result) -> dict[str, Any]:
    report = fit.shift
    parts = {name.lstrip("_"): value for name, value in vars(report).items()}
    return {**parts, "balance": report.balance.reset_index(), "text": repr(report)}


def check(fit: Result, labelled: pd.DataFrame, target_weights: Any = None) -> dict[str, Any]:
    result = fit.check(labelled, target_weights=target_weights)
    return {**vars(result), "rejected": result.rejected, "text": repr(result)}


def source_rows(fit: Result) -> pd.DataFrame:
    """The response and the raw variables, for a fit that was made in Python."""
    source = state_of(fit).source
    return pd.DataFrame(
        {state_of(fit).design.formula.response: source.response.values, **source.encoded.table}
    )


def plot_data(fit: Result, kind: str, options: Options) -> Any:
    given = dict(options or {})
    if "baseline" in given:
        given["baseline"] = _baseline(given["baseline"])
    if "terms" in given:
        original = dict(zip(_r_terms(fit, terms := _terms(fit)), terms, strict=True))
        given["terms"] = [original.get(x, x) for x in np.atleast_1d(given["terms"]).tolist()]
    tables_of_plot: Any = plots.plot_data(state_of(fit), kind, **given)
    if kind == "process":
        tables = {x: renamed(fit, y) for x, y in vars(tables_of_plot).items()}
        tables_of_plot = replace(
            tables_of_plot, **{**tables, "terms": _r_terms(fit, tables_of_plot.terms)}
        )
    if kind == "quantile_effects":
        tables_of_plot.curves["panel"] = _r_terms(fit, tables_of_plot.curves["panel"])
    return tables_of_plot


def simulate(options: Mapping[str, Any]) -> dict[str, Any]:
    draw = pycqr.datasets.simulate(**options)
    names = ("source", "target", "unlabeled", "test", "formula")
    return {name: getattr(draw, name) for name in names}


def truth(design: str, frame: pd.DataFrame, tau: Any = None) -> Any:
    """A design's true quantiles, or with no `tau` its true ratio."""
    draw = pycqr.datasets.simulate(design, 1, n_target=1, n_unlabeled=1, n_test=1)
    if tau is None:
        return draw.ratio(frame)
    quantiles = draw.quantile(frame, list(arguments.taus(tau)))
    return {"tau": quantiles.columns.to_numpy(float), "values": quantiles.to_numpy()}


def _r_names(fit: Result) -> dict[str, str]:
    """R writes the contrast `g[T.b]` as `gb`. Names that would collide are left as they are."""
    variables = state_of(fit).design.variables
    names = {
        f"{x}[T.{level}]": f"{x}{_r_label(level)}"
        for x in variables
        for level in variables[x].levels
    }
    taken = pd.Series([*names.values(), *variables], dtype=object).value_counts()
    unique = {term: name for term, name in names.items() if taken[name] == 1}
    return {"Intercept": INTERCEPT, **unique} if "Intercept" not in variables else unique


def _terms(fit: Result) -> list[str]:
    return parameters_of(state_of(fit)).terms()


def _r_label(level: Any) -> str:
    return str(level).upper() if isinstance(level, bool) else str(level)


def _r_terms(fit: Result, terms: Any) -> list[str]:
    names = _r_names(fit)
    return [names.get(term, term) for term in terms]


def renamed(fit: Result, table: Any) -> Any:
    name = state_of(fit).design.treatment
    if isinstance(table, pd.DataFrame) and name and name in table:
        arms = state_of(fit).design.variables[name].levels
        table = table.assign(**{name: table[name].replace({str(x): _r_label(x) for x in arms})})
    if isinstance(table, pd.DataFrame) and "term" in table:
        return table.assign(term=pd.array(_r_terms(fit, table["term"]), dtype="str"))
    return table


def _with_statistic(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(statistic=table["estimate"] / table["std_error"])


def _residual_df(fit: Result, se: Any = None) -> float:
    return parameter_estimates(
        state_of(fit), fit.tau, asked_errors(state_of(fit), se if _has_clusters(se) else None)
    ).df


def _has_clusters(se: Any) -> bool:
    return getattr(se, "cluster", None) is not None


def _baseline(baseline: Any) -> Any:
    """R passes quantreg's solver as a function."""
    if not callable(baseline):
        return baseline
    return Baseline("quantreg", lambda x, y, tau: np.array(baseline(x, y, tau)))


CALLS: dict[str, Callable[..., Any]] = {
    **{
        function.__name__: function
        for function in (
            check,
            coefficients,
            compare,
            confidence_band,
            covariances,
            equality,
            estimates,
            glance,
            member,
            plot_data,
            shift,
            simulate,
            source_rows,
            summary,
            truth,
        )
    },
    "residual_df": _residual_df,
    "terms": lambda fit: _r_terms(fit, _terms(fit)),
    "brief": lambda fit: repr(fit),
    "dataset": lambda name: pycqr.datasets.load(name),
    "study": lambda options: pycqr.study(**options),
}
