"""Each study draws its samples, fits, and sets every limit beside the population's true value."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

import pycqr
from benchmarks.audit.populations import Population

TAUS = [0.1, 0.5, 0.9]
SOURCE_ROWS, TARGET_ROWS, TABLE_ROWS = 1_000, 1_500, 500
PLANTED_SLOPE = 0.3  # times the response's interquartile range, or its deviation if that is zero
Checks = Iterator[pd.DataFrame]


@dataclass(frozen=True, eq=False)
class Truth:
    population: Population

    def quantiles(self, chances: pd.Series, taus: Any = TAUS) -> pd.Series:
        y = self.population.rows["y"][chances.index]
        return pd.Series(np.quantile(y, taus, weights=chances, method="inverted_cdf"), taus)

    @cache  # noqa: B019
    def of(self, side: str) -> pd.Series:
        return self.quantiles(getattr(self.population, f"in_{side}"))

    @cache  # noqa: B019
    def statistics(self) -> pd.Series:
        """Of the target. The share is at its lower quartile, and the Gini needs no negatives."""
        y = self.population.rows["y"].sort_values()
        shares = self.population.in_target[y.index] / self.population.in_target.sum()
        line, below = self.quantiles(shares, [0.25]).item(), shares.cumsum()
        mean, in_tail = shares @ y, np.diff(below.clip(lower=0.9), prepend=0.9)
        gini = (shares * y) @ (2 * below - shares - 1) / mean if y.min() >= 0 else np.nan
        values = mean, shares[y <= line].sum(), in_tail @ y / 0.1, gini, line
        return pd.Series(values, ["mean", "share_below", "shortfall", "gini", "line"])

    @cache  # noqa: B019
    def by(self, name: str) -> pd.Series:
        groups = self.population.in_target.groupby(self.population.rows[name])
        return pd.concat({label: self.quantiles(chances) for label, chances in groups})

    @cache  # noqa: B019
    def contributions(self) -> pd.Series:
        """Each gap in means times its slopes in the regression of the recentred influence function.

        The function is that of the quantiles' mean within a quarter of a normal score of tau.
        """
        rows, sides = self.population.rows, (self.population.in_source, self.population.in_target)
        blocks = {}
        for name in rows.filter(regex=r"^x\d"):
            x = rows[name]
            if x.dtype.kind in "if":
                x = (x - x.mean()) / x.std()
                blocks[name] = pd.DataFrame({"linear": x, "square": x**2})
            else:
                blocks[name] = pd.get_dummies(x, dtype=float)
        x, tau = pd.concat(blocks, axis=1), np.array(TAUS)
        means = [np.average(x, 0, chances) for chances in sides]
        window, slopes = ndtr(ndtri(tau) + np.array([[-0.25], [0.25]])), 0
        for chances, mean in zip(sides, means, strict=True):
            low, high = (self.quantiles(chances, taus).to_numpy() for taus in window)
            recentred = rows[["y"]].to_numpy().clip(low, high) / (window[1] - window[0])
            root = np.sqrt(chances.to_numpy())[:, None]
            slopes += np.linalg.lstsq((x - mean) * root, recentred * root, 1e-7)[0] / 2
        parts = pd.DataFrame((means[1] - means[0])[:, None] * slopes, x.columns, TAUS)
        return parts.groupby(level=0).sum().stack()


@dataclass(frozen=True)
class Trial:
    """One pair of samples, and one method."""

    truth: Truth
    seed: int
    method: str
    is_censored: bool = False

    def samples(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        population, rng = self.truth.population, np.random.default_rng(self.seed)
        source = population.sample(SOURCE_ROWS, population.in_source, rng)
        return source, population.sample(TARGET_ROWS, population.in_target, rng)

    def run(self, function: Any, more_terms: str, data: pd.DataFrame, **options: Any) -> Any:
        formula = self.truth.population.formula + more_terms
        if self.is_censored:
            formula, data = formula.replace("y ~", "Surv(y, seen) ~"), self.censored(data)
        return function(formula, data, tau=TAUS, seed=self.seed, method=self.method, **options)

    def censored(self, data: pd.DataFrame) -> pd.DataFrame:
        """From 20 to 60% of the rows by turns, and sooner where the first covariate is large."""
        rng, share = np.random.default_rng([self.seed, 2]), 0.2 + 0.1 * (self.seed % 5)
        scores = rng.normal(size=len(data)) - 0.5 * ndtri(data["rank"].to_numpy())
        y = self.truth.population.rows["y"].iloc[::7]
        tried = np.quantile(
            y, ndtr(scores + np.linspace(-2, 3, 51)[:, None]), method="inverted_cdf"
        )
        limits = tried[np.abs((data["y"].to_numpy() > tried).mean(axis=1) - share).argmin()]
        return data.assign(y=np.minimum(data["y"], limits), seen=data["y"] <= limits)


def checked(question: str, table: pd.DataFrame, truth: Any, *keys: str) -> pd.DataFrame:
    """`truth` is a number, a value for each row, or a Series indexed by the keys and tau."""
    cells = table.set_index([*keys, "tau"]).index
    truth = truth.reindex(cells).to_numpy() if isinstance(truth, pd.Series) else truth
    table = table.assign(question=question, cell=list(map(str, cells)), truth=truth)
    if (
        "effects" in question or question == "contributions"
    ):  # no limits are promised for a slope inside a point mass
        table = table[table["note"] != "point mass"]
    return table[["question", "cell", "estimate", "conf_low", "conf_high", "truth"]]


def shifted(trial: Trial) -> Checks:
    (source, target), truth = trial.samples(), trial.truth
    fit = trial.run(pycqr.cqr, " + noise + coin", source, target=target.drop(columns="y"))
    yield checked("population", fit.population_quantiles(), truth.of("target"))
    for by in ("classes", "outside"):
        yield checked(f"by {by}", fit.population_quantiles(by=by), truth.by(by), by)
    placebos = "term in ('noise', 'coin')"
    yield checked("placebo effects", fit.effects().query(placebos), 0, "term")
    yield checked(
        "effects by classes", fit.effects(by="classes").query(placebos), 0, "classes", "term"
    )
    limits = fit.predict_interval(target).set_axis(["conf_low", "conf_high"], axis=1)
    if trial.is_censored:
        bounds = fit.predict_interval(target, side="lower").set_axis(
            ["conf_low", "conf_high"], axis=1
        )
        yield bounds.assign(question="lower bounds", cell="all", truth=target["y"])
    yield limits.assign(question="intervals", cell="all", truth=target["y"])
    yield limits.assign(question="worst region", cell=target["region"], truth=target["y"])


def statistics(trial: Trial) -> Checks:
    """The mean is set beside those that the weights alone and the model alone give."""
    (source, target), truth = trial.samples(), trial.truth.statistics()
    fit = trial.run(pycqr.cqr, "", source, target=target.drop(columns="y"))
    table = fit.population_statistics(truth["line"], 0.9, inequality=True)
    table = table.assign(truth=table["statistic"].map(truth), cell="all").dropna(subset="truth")
    yield table.rename(columns={"statistic": "question"})
    by_model = fit.predict(target, (np.arange(500) + 0.5) / 500).mean(axis=None)
    yield pd.DataFrame(
        {
            "question": ["mean by weights alone", "mean by model alone"],
            "estimate": [np.average(source["y"], weights=fit.weights), by_model],
        }
    ).assign(truth=truth["mean"], cell="all")


def planted(trial: Trial) -> Checks:
    """`noise` is given an effect in the commonest group of `outside`, and none in the others."""
    (source, target), rows = trial.samples(), trial.truth.population.rows
    group, quartiles = rows["outside"].mode()[0], rows["y"].quantile([0.25, 0.75])
    slope = PLANTED_SLOPE * (np.ptp(quartiles) or rows["y"].std())
    source["y"] += slope * source["noise"] * (source["outside"] == group)
    fit = trial.run(pycqr.cqr, " + noise", source, target=target.drop(columns="y"))
    table = fit.effects(by="outside").query("term == 'noise'")
    yield checked(
        "effects by outside", table, slope * (table["outside"] == group).values, "outside"
    )


def null_trial(trial: Trial) -> Checks:
    fit = trial.run(pycqr.cqr, "", trial.samples()[0], treatment="coin")
    yield checked("null trial", fit.quantile_effects(), 0)
    yield checked("null trial by outside", fit.quantile_effects(by="outside"), 0, "outside")


def decomposition(trial: Trial) -> Checks:
    (source, target), truth = trial.samples(), trial.truth
    both = pd.concat([source.assign(side="a"), target.assign(side="b")], ignore_index=True)
    gap = trial.run(pycqr.decompose, "", both, group="side")
    parts = dict(list(gap.table().groupby("part")))
    yield checked("composition", parts["composition"], truth.of("target") - truth.of("source"))
    yield checked("structure", parts["structure"], 0)
    shares = gap.contributions().query("variable != '(remainder)'")
    yield checked("contributions", shares, truth.contributions(), "variable")


def margins(trial: Trial) -> Checks:
    """A target that differs from the source only in the shares of the classes. No model enters."""
    if trial.method != "linear":
        return
    population, rng = trial.truth.population, np.random.default_rng([trial.seed, 1])
    classes, sides = population.rows["classes"], (population.in_source, population.in_target)
    before, after = (x.groupby(classes).transform("sum") for x in sides)
    chances = population.in_source * after / before
    shares = population.sample(TABLE_ROWS, chances, rng)["classes"].value_counts()
    table = pycqr.margins({"classes": shares}, n=TABLE_ROWS)
    fit = pycqr.cqr("y ~ classes", trial.samples()[0], target=table, tau=TAUS, method="linear")
    yield checked("margins", fit.population_quantiles(), trial.truth.quantiles(chances))


STUDIES = {
    x.__name__: x for x in (shifted, statistics, planted, null_trial, decomposition, margins)
}
