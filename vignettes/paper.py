# %% [markdown]
# # The paper, reproduced
#
# Feng, He, Jiao, Kang and Wang (2024), *Deep Nonparametric Quantile Regression under Covariate
# Shift*, JMLR 25, ask whether a quantile network should be trained with weights when the covariates
# shift. We rerun their univariate example. It is a simulation, so errors are distances to the true
# quantile. The studies here are small enough to run in a minute; the
# [benchmarks](../docs/benchmarks.md) have the full one.
#
# ## Figure 1
#
# The response is exp(-1 / x^6) plus normal noise. In one design the target is narrower than the
# source, so the ratio of their densities is bounded. In the other it is wider and further off.

# %% tags=["hidden"]
from IPython.display import Markdown

# isort: split

# %% alt="Source and target samples with the true quantile curves, in both designs"
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import pycqr

n, levels = 512, [0.05, 0.25, 0.5, 0.75, 0.95]
grid = pd.DataFrame({"x": np.linspace(-2, 3, 300)})

figure, panels = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
for axes, design in zip(panels, ["univariate_bounded", "univariate_unbounded"], strict=True):
    draw = pycqr.datasets.simulate(design, n)
    axes.scatter("x", "y", data=draw.target, s=5, color="tab:orange", label="target")
    axes.scatter("x", "y", data=draw.source, s=5, color="tab:blue", label="source")
    axes.plot(grid["x"], draw.quantile(grid, levels), color="black", linewidth=0.6)
    axes.set(title=design, xlabel="x", xlim=(-2, 3))
panels[0].set_ylabel("y")
panels[0].legend(loc="upper center", markerscale=3)
plt.show()

# %% tags=["prose"]
edge = draw.source["x"].max()
beyond = (draw.test["x"] > edge).mean()
Markdown(f"""
The lines are the true quantiles at the five levels. On the right, the source's {n} rows end at
x = {edge:.2f}, and {beyond:.0%} of the target lies beyond. Weights cannot put data there. pycqr
says so with an `OverlapWarning` on each fit, which we now silence.
""")

# %%
warnings.simplefilter("ignore", pycqr.OverlapWarning)

# %% [markdown]
# ## The three estimators
#
# DQR ignores the shift. WDQR weights each row by the true ratio. PWDQR first estimates the ratio
# from unlabelled rows, and is the only weighted one that real data allow. `method="paper"` follows
# the published recipe, and the caps on the weights are of the orders that the paper gives. We fit
# each, and pycqr's default, to three draws of the unbounded design.


# %% alt="Fitted medians of four estimators in three draws, with the true median"
def estimators(draw):
    return {
        "DQR": {"method": "paper", "weights": "none"},
        "WDQR": {"method": "paper", "weights": draw.ratio, "truncate": (n / np.log(n)) ** (1 / 3)},
        "PWDQR": {"method": "paper", "weights": "pretrain", "unlabeled": draw.unlabeled},
        "default": {},
    }


figure, panels = plt.subplots(1, 4, figsize=(10, 2.8), sharey=True, layout="constrained")
errors = pd.DataFrame()
for seed in range(3):
    draw = pycqr.datasets.simulate("univariate_unbounded", n, seed=seed)
    for axes, (name, options) in zip(panels, estimators(draw).items(), strict=True):
        fit = pycqr.cqr("y ~ x", draw.source, target=draw.target, tau=levels, **options)
        distance = fit.predict(draw.test) - draw.quantile(draw.test, levels)
        errors.loc[name, f"draw {seed}"] = distance.abs().mean(axis=None)
        axes.plot(grid["x"], fit.predict(grid)[0.5])
        axes.set(title=name, xlabel="x", xlim=(-1, 3), ylim=(-0.2, 2))
for axes in panels:
    axes.plot(grid["x"], draw.quantile(grid, 0.5), "k--")
panels[0].set_ylabel("Median of y (dashed: true)")
plt.show()
print(errors.assign(mean=errors.mean(axis=1)).round(3))

# %% tags=["prose"]
mean = errors.mean(axis=1)
theirs = errors.drop("default")
winners = ["neither does", "one does", "both do"][(mean[["WDQR", "PWDQR"]] < mean["DQR"]).sum()]
Markdown(f"""
The table is the L1 error over the target, averaged over the levels. The published recipe goes wrong
on the right, where the source thins out and then ends: its curves carry on at whatever slope they
had reached.

The paper finds that both weighted estimators beat DQR in this design, over 100 draws. Here
{winners}. Three draws are too few to test that, as single errors run from
{theirs.min(axis=None):.2f} to {theirs.max(axis=None):.2f}.

They do show that the network matters more than the weights. The default's mean error is
{mean["default"]:.3f}, against {mean.drop("default").min():.3f} for the best of the three. Some of
that is luck: its curves flatten beyond the data, and so does this truth.
""")

# %% tags=["hidden"]
assert mean["default"] < 0.6 * mean.drop("default").min()
assert theirs.max(axis=None) > 1.3 * theirs.min(axis=None)

# %% [markdown]
# ## Truncation
#
# An unbounded ratio lets a few rows carry the fit, so the paper caps it. A lower cap keeps more of
# the effective sample, but leaves the fit aimed partly at the source. To see both we use a straight
# line, which depends heavily on its weights and is quick enough for many repeats.


# %%
def capped(cap):
    return lambda draw: {"method": "linear", "weights": draw.ratio, "truncate": cap}


def effective_size(estimator, seed):
    draw = pycqr.datasets.simulate("univariate_unbounded", n, seed=seed)
    weights = pycqr.cqr("y ~ x", draw.source, **estimator(draw)).weights
    return weights.sum() ** 2 / (weights**2).sum()


caps = {"unweighted": lambda draw: {"method": "linear", "weights": "none"}}
caps |= {f"truncate={cap}": capped(cap) for cap in (2, 5, 20, None)}
lines = pycqr.study("univariate_unbounded", n, caps, repeats=12, tau=0.5)
truncation = lines.groupby("estimator", sort=False)[["l1"]].mean()
truncation["ess"] = [
    np.mean([effective_size(estimator, seed) for seed in range(12)]) for estimator in caps.values()
]
print(truncation.round({"l1": 3, "ess": 0}))

# %% tags=["prose"]
plain, low, _, mild, free = (row for _, row in truncation.iterrows())
Markdown(f"""
For a line the weights matter. They cut the error from {plain["l1"]:.2f} to {free["l1"]:.2f},
although the {n} rows are then worth only {free["ess"]:.0f}. With two coefficients to estimate that
is enough, so a cap does not help, and a low one does harm. A cap of 20 costs little
({mild["l1"]:.2f}) and leaves {mild["ess"]:.0f} rows. Caps are for models that need more rows than
a line does, and for estimated ratios, whose largest values are the least reliable.
""")

# %% tags=["hidden"]
assert free["l1"] < 0.6 * plain["l1"] and low["l1"] > 1.3 * free["l1"]
assert abs(mild["l1"] / free["l1"] - 1) < 0.1 and truncation["ess"].is_monotonic_decreasing

# %% [markdown]
# ## Error against n
#
# With a bounded ratio, the paper's theory says that weighted and unweighted networks converge at
# the same rate. `pycqr.study` runs that comparison, here on pycqr's own network. The names
# `"paper_dqr"`, `"paper_wdqr"` and `"paper_pwdqr"` would run the published recipe, more slowly.

# %% alt="L1 error against the number of source rows, with and without weights"
sizes = [128, 512, 2048]
results = pycqr.study("univariate_bounded", sizes, ["dqr", "wdqr"], repeats=3)
by_size = results.pivot_table(index="n", columns="estimator", values="l1")

axes = by_size.plot(loglog=True, marker="o", figsize=(5.5, 3.5), ylabel="L1 error on the target")
axes.set_xticks(sizes, sizes)
axes.set_xticks([], minor=True)
plt.show()

# %% tags=["prose"]
rates = np.polyfit(np.log(sizes), np.log(by_size), 1)[0]
last = by_size.iloc[-1]
Markdown(f"""
Both errors fall, with slopes on these log scales of {rates[0]:.2f} unweighted and {rates[1]:.2f}
weighted. At {sizes[-1]:,} rows they are {last["dqr"]:.4f} and {last["wdqr"]:.4f}. Even the true
weights buy little or nothing, which is why pycqr's default trains without them unless they clearly
lower the held-out loss.
""")

# %% tags=["hidden"]
assert (rates < -0.25).all() and last["wdqr"] > 0.75 * last["dqr"]

# %% [markdown]
# ## What it cannot say
#
# This is one smooth curve in one variable, with little noise and the assumption true by
# construction. Three repeats at three sizes do not establish a rate.
# [The method](../docs/method.md) says where and why pycqr's defaults differ from the paper.
