"""Coverage, width, accuracy and cost of margins, subgroups, decompositions and quantile effects.

    python -m benchmarks.populations coverage --repeats 200
    python -m benchmarks.populations peer --repeats 20    # needs doubleml and lightgbm
    python -m benchmarks.populations cost

Times are CPU seconds on one thread.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd

import pycqr
from benchmarks.population_designs import DESIGNS, Design
from pycqr.fit.arms import arms
from pycqr.inference.distribution import Distribution
from pycqr.inference.sampling import SamplingDesign
from pycqr.response.observed import Response

TAUS = (0.1, 0.25, 0.5, 0.75, 0.9)
ROWS = 1_000  # in each sample
TABLE_ROWS = 500  # behind the published margins


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def relative_width(table, alone):
    """The median over levels, since a tail's limits can be open."""
    return ((table.conf_high - table.conf_low) / alone).median()


def scored(question, table, truth, curves=1, alone=np.nan):
    pointwise = (table.conf_low <= truth) & (truth <= table.conf_high)
    band = ((table.band_low <= truth) & (truth <= table.band_high)).to_numpy()
    return {
        "question": question,
        "limits": pointwise.mean(),
        "band": band.reshape(curves, -1).all(axis=1).mean(),
        "width": relative_width(table, alone),
        "open": np.isinf(table.conf_high - table.conf_low).mean(),
    }


def weighting_alone(y, weights, clusters):
    """The widths of weighted sample quantiles' limits, with the weights taken as fixed."""
    tau = np.array(TAUS)
    distribution = Distribution.observed(Response(y), SamplingDesign(weights, clusters))
    found = distribution.quantiles(tau)
    low, high = distribution.limits(found, found.margin(0.95))
    return (high - low)[0]


def published(design, rng):
    """The margins of a simple random sample of the target."""
    rows = Design("", is_wavy=design.is_wavy).covariates(rng, TABLE_ROWS, shifted=1)
    table = {"x1": {"mean": rows.x1.mean(), "sd": rows.x1.std()}, "x2": rows.x2.mean()}
    return pycqr.margins({**table, "g": rows.g.value_counts()}, n=TABLE_ROWS)


def one_repeat(design, seed):
    rng, truth = np.random.default_rng([1, seed]), design.truth(TAUS)
    options = {"tau": TAUS, "seed": seed, "n_jobs": 1, **design.options}
    source, other = design.draw(rng, ROWS, 0, arm=0), design.draw(rng, ROWS, 1, arm=1)
    clusters = source.unit.to_numpy() if design.is_clustered else None

    # Under margins no outcome model enters the quantiles, so the quickest one is fitted.
    table = published(design, rng)
    fit = pycqr.cqr(design.formula, source, target=table, **options | {"method": "linear"})
    alone = weighting_alone(source.y.to_numpy(), fit.weights.to_numpy(), clusters)
    yield scored("margins", fit.population_quantiles(band=True), truth["target"][0])
    exact = pycqr.margins(table.table)  # weighting alone knows nothing of the table's error
    found = fit.retarget(exact).population_quantiles()
    yield {"question": "margins", "width": relative_width(found, alone)}

    both = pd.concat([source.assign(side="a"), other.assign(side="b")], ignore_index=True)
    parts = pycqr.decompose(design.formula, both, "side", **options)
    steps = np.diff([truth["source"][0], *truth["target"]], axis=0)
    for part, step in zip(("composition", "structure"), steps, strict=True):
        yield scored(part, parts.table().query("part == @part"), step)
    # The decomposition has made the fit of the source for the other group's covariates.
    fit = pycqr.Result(parts._fit)
    sites = fit.population_quantiles(by="site", band=True)
    yield scored("subgroups", sites, truth["sites"], curves=sites.site.nunique())
    weights = parts._fit.ratio.inference_weights(parts._fit.source)
    alone = weighting_alone(source.y.to_numpy(), weights, clusters)
    yield scored("target", fit.population_quantiles(band=True), truth["target"][0], alone=alone)

    trial = design.draw(rng, ROWS, 0, arm=None)
    formula = design.formula + " + arm * x1" * (
        design.options.get("method") == "linear" and not design.is_skewed
    )
    fit = pycqr.cqr(formula, trial, treatment="arm", **options)
    widths = [
        weighting_alone(
            x.fit.source.response.values, x.weights[x.members], x.fit.source.sampling.clusters
        )
        for x in arms(fit._fit)
    ]
    alone = np.hypot(*widths)
    effect = truth["source"][1] - truth["source"][0]
    yield scored("quantile effects", fit.quantile_effects(), effect, alone=alone)


def coverage(repeats, names):
    """The shares held by 95% limits and bands, and the limits' width over weighting alone's."""
    for name in names:
        rows = [row for seed in range(repeats) for row in one_repeat(DESIGNS[name], seed)]
        table = pd.DataFrame(rows).groupby("question", sort=False).mean()
        print(f"\n{name}, {repeats} repeats\n{table.round(3)}", flush=True)


def doubleml_effects(trial, taus, seed, trees, leaves):
    import doubleml
    from lightgbm import LGBMClassifier

    np.random.seed(seed)  # noqa: NPY002 (DoubleML draws its folds from it)
    x = pd.get_dummies(trial[["x1", "x2", "g"]], drop_first=True).to_numpy(float)
    data = doubleml.DoubleMLData.from_arrays(x, trial.y.to_numpy(), trial.arm.to_numpy())
    learner = LGBMClassifier(
        n_estimators=trees, learning_rate=0.05, num_leaves=leaves, n_jobs=1, verbose=-1
    )
    return doubleml.DoubleMLQTE(data, learner, learner, quantiles=taus, n_folds=5).fit().coef


def own_effects(trial, taus, seed):
    fit = pycqr.cqr("y ~ x1 + x2 + g", trial, treatment="arm", tau=taus, seed=seed, n_jobs=1)
    return fit.quantile_effects().estimate


PEERS = {
    "pycqr": own_effects,
    "DoubleML, 300 trees of 10 leaves": partial(doubleml_effects, trees=300, leaves=10),
    "DoubleML, 60 trees of 4 leaves": partial(doubleml_effects, trees=60, leaves=4),
}


def peer(repeats, names):
    """Root mean squared error and time at 19 levels."""
    taus, design, rows = tuple(np.arange(1, 20) / 20), DESIGNS["network"], []
    effect = np.subtract(*design.truth(taus)["source"][::-1])
    pycqr.cqr(design.formula, design.draw(np.random.default_rng(0), 100, 0, 0))  # loads torch
    for seed in range(repeats):
        trial = design.draw(np.random.default_rng([2, seed]), ROWS, 0, arm=None)
        for name, estimate in PEERS.items():
            found, seconds = timed(partial(estimate, trial, taus, seed))
            rows.append(
                {"method": name, "error": np.mean((found - effect) ** 2), "seconds": seconds}
            )
    table = pd.DataFrame(rows).groupby("method").mean()
    print(table.assign(error=np.sqrt(table.error)).round(3))


def mean_effect(repeats, names):
    """The average treatment effect, beside DoubleML's under two sizes of booster."""
    from doubleml import DoubleMLData, DoubleMLIRM
    from lightgbm import LGBMClassifier, LGBMRegressor

    def double_ml(trial, trees, leaves):
        rows = pd.get_dummies(trial[["y", "arm", "x1", "x2", "g"]], dtype=float)
        size = {"n_estimators": trees, "num_leaves": leaves, "learning_rate": 0.05, "verbose": -1}
        learners = LGBMRegressor(**size), LGBMClassifier(**size)
        return DoubleMLIRM(DoubleMLData(rows, "y", "arm"), *learners).fit().coef[0]

    design, rows = DESIGNS["network"], []
    methods = {
        "pycqr": lambda x: (
            pycqr.cqr(design.formula, x, treatment="arm").treatment_effects().estimate[0]
        ),
        "DoubleML, 60 trees of 4 leaves": partial(double_ml, trees=60, leaves=4),
        "DoubleML, 150 trees of 6 leaves": partial(double_ml, trees=150, leaves=6),
    }
    for seed in range(repeats):
        trial = design.draw(np.random.default_rng([2, seed]), ROWS, 0, arm=None)
        for name, estimate in methods.items():
            effect, seconds = timed(partial(estimate, trial))
            rows.append({"method": name, "error": (effect - 1) ** 2, "seconds": seconds})
    table = pd.DataFrame(rows).groupby("method").mean()
    print(table.assign(error=np.sqrt(table.error)).round(3))


def cost(repeats, names):
    """50 groups against one call, and a frequency table against its expansion."""
    design, rng = DESIGNS["network"], np.random.default_rng(3)
    pycqr.cqr(design.formula, design.draw(rng, 100, 0, 0))  # loads torch
    for method, rows in [(x, n) for x in ("net", "linear") for n in (2_000, 20_000)]:
        source, target = design.draw(rng, rows, 0, 0), design.draw(rng, rows, 1, 0)
        target["region"] = rng.integers(50, size=rows)
        fit = pycqr.cqr(design.formula, source, target=target, tau=TAUS, method=method, n_jobs=1)
        for question in ("population_quantiles", "effects"):
            one, many = (
                min(_first_call(fit, question, by) for _ in range(3)) for by in (None, "region")
            )
            print(
                f"{method}, {rows:,} rows, {question}: {one:.3f} s;",
                f"by 50 groups {many / one:.2f} times that",
            )

    source = design.draw(rng, ROWS, 0, 0).assign(old=lambda rows: rows.x1 > 0)
    cells = pd.DataFrame(
        {"old": [False, True] * 3, "g": list("aabbcc"), "N": [9, 21, 9, 21, 12, 28]}
    )
    for method, factor in [(x, n) for x in ("net", "linear") for n in (10, 1_000, 10**7)]:
        table, options = cells.assign(N=cells.N * factor), {"tau": TAUS, "method": method}

        def quantiles(options=options, **target):
            return pycqr.cqr("y ~ old + g", source, **target, **options).population_quantiles()

        found, seconds = timed(lambda table=table: quantiles(target=table, target_counts="N"))
        text = f"{method}, a total of {table.N.sum():,}: {seconds:.2f} s"
        if factor <= 1_000:
            whole = quantiles(target=table.loc[table.index.repeat(table.N)])
            gap = ((found.estimate - whole.estimate).abs() / whole.std_error).max()
            text += f"; at most {gap:.3f} standard errors from the expanded table's"
        print(text)


def _first_call(fit, question, by):
    """With nothing kept from earlier calls."""
    for part in (fit._fit, fit._fit.model, fit._fit.source, fit._fit.population):
        part.memo.clear()
    return timed(lambda: getattr(fit, question)(by=by))[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    tasks = {task.__name__: task for task in (coverage, peer, mean_effect, cost)}
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tasks[options.task](options.repeats, options.designs)


if __name__ == "__main__":
    main()
