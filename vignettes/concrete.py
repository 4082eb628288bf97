# %% [markdown]
# # The characteristic strength of concrete
#
# An engineer does not design for the average strength of concrete, but for its *characteristic*
# strength: the value that only 5% of tests fall below, usually at 28 days. Suppose that a
# laboratory has crushed many conventional mixes, and now plans mixes that replace more of the
# cement by slag and fly ash. Which of the new recipes can be expected to reach 25 MPa?
#
# ## The data
#
# The tests are Yeh's (1998). The split is artificial: each mix went to the target with a chance
# that grows with its share of slag and fly ash. So strength follows one law on both sides, and we
# can keep the target's results sealed until the end.

# %% tags=["hidden"]
from IPython.display import Markdown

# isort: split

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import pycqr

data = pycqr.datasets.load("concrete")
tested, planned = data.source, data.target.drop(columns="strength")

fit = pycqr.cqr(data.formula, tested, target=planned, tau=[0.05, 0.5], cluster="mix")
print(fit)

# %% [markdown]
# A mix is crushed at several ages. `cluster="mix"` keeps its tests together, so that the model is
# always scored on recipes that it has never seen, as it will be in use.
#
# ## Can the tested mixes speak for the planned ones?

# %% alt="Balance, the distribution of cement in each sample, and the weights"
fit.plot("shift")

# %% tags=["prose"]
shift = fit.shift
cement, worst = shift.balance.loc["cement"], shift.balance["smd_after"].abs().max()
Markdown(f"""
Mostly. The planned mixes average {cement["target"]:.0f} kg of cement per cubic metre, against
{cement["source"]:.0f} kg in the tested ones. After weighting, no mean is more than {worst:.2f}
standard deviations from the target's, and the {fit.nobs} tests are still worth {shift.ess:.0f}.
None of the {len(planned)} planned tests lies farther from the tested ones than chance would put it.
""")

# %% tags=["hidden"]
assert worst < 0.2 and shift.ess > 0.3 * fit.nobs and not shift.unsupported.any()

# %% [markdown]
# ## Is the fit any good?

# %%
scores = fit.compare()
print(scores.pivot(index="model", columns="tau", values=["loss", "coverage"]).round(3))

# %% tags=["prose"]
loss = scores.pivot(index="model", columns="tau", values="loss")
gain = 1 - loss.loc["this fit"] / loss.filter(like="linear", axis=0).min()
held_out = scores.query("model == 'this fit' and tau == 0.05")["coverage"].item()
Markdown(f"""
The network's loss is {gain[0.5]:.0%} below the better linear fit's at the median, and
{gain[0.05]:.0%} below at the 5% level. That is an easy win, since the linear formula takes age as
it is and strength levels off with age. Training on the weights does not help the network. That is
common for a model flexible enough to follow the new mixes without giving up the old.

The coverage is a caution. Of the held-out tests, {held_out:.1%} fell below their fitted 5%
quantile. A flexible model is too sure of recipes that it has not seen.
""")

# %% tags=["hidden"]
assert gain[0.5] > 0.2 and gain[0.05] > 0 and held_out > 0.055
assert "weighting helped" not in scores.attrs["verdict"]

# %% [markdown]
# ## A calibrated lower bound
#
# `predict_interval` moves the fitted quantiles until they cover held-out tests that are weighted
# to resemble the planned ones. This is where the weights do their work. A one-sided 95% bound is
# our characteristic strength.

# %%
characteristic = fit.predict_interval(planned, level=0.95, side="lower")["lower"]
quantiles = fit.predict(planned, tau=[0.05, 0.5, 0.95])

estimates = pd.DataFrame(
    {"median": quantiles[0.5], "5% quantile": quantiles[0.05], "calibrated": characteristic}
)[planned["age"] == 28]
print(planned[["cement", "slag", "fly_ash", "water"]].join(estimates, how="inner").head().round(1))

# %% [markdown]
# For a recipe outside the tested range the bound is zero, so it passes no requirement.
# That recipe needs a trial batch.
#
# ## Opening the results
#
# First, do the intervals cover? An open interval always does, so we leave those out. For
# contrast we add the fitted quantiles as they are, and intervals from a fit that was never told of
# the target.

# %%
strength = data.target["strength"]
bounds = fit.predict_interval(planned, level=0.9)
unaware = pycqr.cqr(data.formula, tested, cluster="mix").predict_interval(planned, level=0.9)
intervals = {
    "5% and 95% quantiles": (quantiles[0.05], quantiles[0.95]),
    "calibrated for the source": (unaware["lower"], unaware["upper"]),
    "calibrated for the target": (bounds["lower"], bounds["upper"]),
}
finite = np.isfinite(bounds["upper"]) & np.isfinite(unaware["upper"])
coverage = pd.DataFrame(
    {
        name: {
            "inside": strength.between(lower, upper)[finite].mean(),
            "below": (strength < lower)[finite].mean(),
            "width, MPa": (upper - lower)[finite].median(),
        }
        for name, (lower, upper) in intervals.items()
    }
).T
print(coverage.round(3))

# %% tags=["prose"]
plain, for_source, for_target = (row for _, row in coverage.iterrows())
mixes = planned["mix"][finite]
by_mix = (strength.between(bounds["lower"], bounds["upper"]) - for_target["inside"]).groupby(mixes)
error = np.sqrt(np.square(by_mix.sum()).sum()) / len(mixes)
Markdown(f"""
The fitted quantiles hold {plain["inside"]:.0%} of the results where they should hold 90%.
Calibrating brings that to {for_source["inside"]:.0%}, and calibrating for the target to
{for_target["inside"]:.0%}, with {for_target["below"]:.1%} below the lower bound. With
{mixes.nunique()} mixes, the standard error of a coverage is about {100 * error:.0f} points, so do
not read much into which of the last two is nearer.

Second, the decision. We approve a recipe if its estimate reaches 25 MPa, and count the 28-day tests
of approved recipes that fell short.
""")

# %% tags=["hidden"]
assert plain["inside"] < min(0.89, for_target["inside"]) and 0.85 < for_target["inside"] < 0.97

# %%
actual = strength[estimates.index]
approved = estimates >= 25
decisions = pd.DataFrame({"approved": approved.sum(), "fell short": approved[actual < 25].sum()})
print(decisions)

# %% alt="Measured strength at 28 days against the calibrated lower bound"
figure, axes = plt.subplots(figsize=(6, 4))
axes.scatter(estimates["calibrated"], actual, s=14)
axes.axline((0, 0), slope=1, color="black", linewidth=1, label="strength equals its bound")
axes.axvline(25, color="tab:red", linestyle=":", label="25 MPa")
axes.axhline(25, color="tab:red", linestyle=":")
axes.set(xlabel="Calibrated lower bound, MPa", ylabel="Measured strength at 28 days, MPa")
axes.legend(loc="upper left")
plt.show()

# %% tags=["prose"]
passed, short = decisions["approved"], decisions["fell short"]
missed = (~approved["calibrated"] & (actual >= 25)).sum()
Markdown(f"""
Of {len(actual)} tests, going by the median approves {passed["median"]}, and {short["median"]} of
them fall short. Most of the safety comes from using a lower quantile at all: the plain one approves
{passed["5% quantile"]} with {short["5% quantile"]} short, and the calibrated bound
{passed["calibrated"]} with {short["calibrated"]}. Caution has a cost. The bound turns down {missed}
that would have passed: those in the upper left of the plot, and any whose bound is zero.
""")

# %% tags=["hidden"]
rate = short / passed
assert rate["calibrated"] < 0.08 < rate["median"] and passed["calibrated"] > 20 and missed > 20
assert short["5% quantile"] < short["median"] / 2

# %% [markdown]
# ## What it cannot say
#
# - The 95% is an average over the planned mixes, and is not promised for each recipe. It is also
#   approximate, because the weights are estimated and the calibration reuses the training folds.
# - The spread mixes the scatter between specimens with our ignorance of an untried recipe. It says
#   nothing of a building site, another cement or another way of curing. The bound can choose trial
#   batches, and cannot certify a mix.
