# %% [markdown]
# # When reweighting cannot help
#
# An insurer knows what its members spend on medical care in four places, and is about to enter two
# more. It knows who lives there, and they are poorer and have less schooling. What will the typical
# member spend in a year, and what will the expensive one?
#
# ## The data
#
# The RAND Health Insurance Experiment followed families at six sites. Sites 1 to 4 are the source,
# and 5 and 6 the target. The shift is a real one, so nothing assures us that like people spend
# alike on both sides.

# %% tags=["hidden"]
from IPython.display import Markdown

# isort: split

# %%
import numpy as np
import pandas as pd

import pycqr

data = pycqr.datasets.load("randhie")
source, target = data.source, data.target.drop(columns="spending")
print(source["spending"].describe(percentiles=[0.25, 0.5, 0.75, 0.9, 0.99]).round().to_frame().T)

# %% tags=["prose"]
spending = source["spending"]
zeros = (spending == 0).mean()
top = spending.nlargest(len(spending) // 100).sum() / spending.sum()
Markdown(f"""
Spending is in dollars, and awkward in three ways. It is zero in {zeros:.0%} of the rows. Its tail
is heavy: the top 1% of rows hold {top:.0%} of the money. And the {len(source):,} rows are repeated
years of {source["person"].nunique():,} people. Quantiles need no transform for the first two. For
the third, `cluster` keeps each person in one fold and allows for them in the standard errors.
""")

# %% [markdown]
# ## The fit, and the overlap

# %%
levels = [0.25, 0.5, 0.75, 0.9]
fit = pycqr.cqr(data.formula, source, target=target, tau=levels, cluster="person")
print(fit.shift)

# %% tags=["prose"]
shift = fit.shift
before, after = shift.balance[["smd_before", "smd_after"]].abs().max()
Markdown(f"""
On the covariates, the source can stand in for the target. Weighting takes the largest standardised
difference from {before:.2f} to {after:.2f}, and leaves an effective {shift.ess:,.0f} rows. Only
{shift.unsupported.mean():.1%} of the target's rows are unsupported.
""")

# %% tags=["hidden"]
assert after < 0.1 < before and shift.ess > 500 and shift.unsupported.mean() < 0.08

# %% [markdown]
# ## What the fit says

# %%
effects = fit.effects(tau=[0.1, 0.5, 0.75, 0.9]).query("term == 'coinsurance'")
print(effects.drop(columns="p_value").round(2).to_string(index=False))

# %% tags=["prose"]
effect = -10 * effects.set_index("tau")["estimate"]
r_squared = fit.summary().performance["pseudo_r2"].max()
Markdown(f"""
Ten more points of coinsurance, the family's share of the bill, go with {effect[0.5]:.0f} dollars
less at the median. At the level 0.9 the limits are much wider, and do not show which way it goes.
At 0.1 most fitted quantiles sit on zero, so pycqr notes a point mass and gives no standard error.
Most of a year's spending is beyond these covariates: the summary's pseudo R-squared is at most
{r_squared:.2f}.

The insurer's question is about the whole population of the new sites:
""")

# %% tags=["hidden"]
by_level = effects.set_index("tau")
assert by_level.loc[0.1, "note"] == "point mass" and effect[0.5] > 0
assert by_level.loc[0.9, "conf_low"] < 0 < by_level.loc[0.9, "conf_high"]
assert by_level.loc[0.9, "std_error"] > 3 * by_level.loc[0.5, "std_error"] and r_squared < 0.2

# %%
forecast = fit.population_quantiles()
print(forecast.round(2).to_string(index=False))

# %% [markdown]
# ## Checking the assumption
#
# Every diagnostic so far has used only the target's covariates, so none could notice that its
# people *behave* differently. That takes responses. Suppose that the insurer runs a pilot on 400
# people drawn at random. We draw people and not rows, and keep everyone else for scoring.

# %%
people = np.random.default_rng(0).choice(target["person"].unique(), 400, replace=False)
in_pilot = target["person"].isin(people)
pilot, rest = data.target[in_pilot], data.target[~in_pilot]

check = fit.check(pilot)
print(check)

# %% alt="Coverage against the level, in the pilot"
fit.plot("calibration", test=pilot)

# %% tags=["prose"]
middle = check.table.set_index("tau").loc[0.5]
Markdown(f"""
The assumption fails. In the pilot, {middle["observed"]:.0%} of the rows lie below their predicted
median, where {middle["expected"]:.0%} should. People at the new sites spend less than people with
the same covariates at the old ones. The cause may be prices, access to doctors or habit; these data
cannot say. No weighting of the source can mend it, because weights change who is in the sample and
not what they do.
""")

# %% tags=["hidden"]
assert check.p_value < 0.001 and middle["observed"] > middle["expected"] + 0.08

# %% [markdown]
# ## Recalibrating
#
# `recalibrate` keeps what the source taught about who spends more than whom, and uses the pilot to
# correct the levels. We judge both fits on the people outside the pilot.

# %%
mended = fit.recalibrate(pilot)
corrected = mended.population_quantiles()

answers = pd.DataFrame(
    {
        "source": source["spending"].quantile(levels),
        "reweighted": forecast.set_index("tau")["estimate"],
        "recalibrated": corrected.set_index("tau")["estimate"],
        "pilot alone": pilot["spending"].quantile(levels),
        "actual": rest["spending"].quantile(levels),
    }
)
print(answers.round())

# %%
old, new = (model.compare(rest, quiet=True) for model in (fit, mended))
scores = pd.concat([old, new.query("model == 'this fit'").assign(model="recalibrated")])
print(scores.pivot(index="model", columns="tau", values=["loss", "coverage"]).round(2))

# %% tags=["prose"]
median, stated = answers.loc[0.5], forecast.set_index("tau").loc[0.5]
tail = corrected.set_index("tau").loc[0.9]
covered = scores.pivot(index="model", columns="tau", values="coverage")[0.5]
loss = scores.groupby("model")["loss"].mean()
saved = 1 - loss["recalibrated"] / loss["this fit"]
apart = abs(1 - loss["this fit"] / loss["linear, weighted"])
Markdown(f"""
Reweighting put the median at {median["reweighted"]:.0f} dollars, with limits of
{stated["conf_low"]:.0f} to {stated["conf_high"]:.0f}. It is {median["actual"]:.0f}. Confidence
limits allow for sampling error, and not for a false assumption. The recalibrated median is
{median["recalibrated"]:.0f}, and the share of rows below their own predicted median goes from
{covered["this fit"]:.0%} to {covered["recalibrated"]:.0%}. (Coverage at 0.25 says little,
since zeros that tie with a quantile of zero count on whichever side suits the level.)

The gain should not be oversold:

- For quantiles of the whole population, the pilot alone gives much the same answer. What the model
  adds is a quantile for each person.
- The tail stays uncertain. The limits for the level 0.9 are {tail["conf_low"]:.0f} to
  {tail["conf_high"]:.0f} dollars.
- Averaged over the levels, the loss falls by only {saved:.1%}, since large bills that nobody can
  predict make up most of it.
- The network was not needed. Its loss before recalibration is {loss["this fit"]:.1f}, and the
  weighted linear fit's is {loss["linear, weighted"]:.1f}.
""")

# %% tags=["hidden"]
assert stated["conf_low"] > 1.3 * median["actual"]
assert abs(median["recalibrated"] - median["actual"]) < (stated["estimate"] - median["actual"]) / 2
assert abs(median["recalibrated"] - median["pilot alone"]) < 5
assert abs(covered["recalibrated"] - 0.5) < 0.05 < covered["this fit"] - 0.5
assert tail["conf_high"] > 1.3 * tail["conf_low"] and 0 < saved < 0.05 and apart < 0.03

# %% [markdown]
# ## What it cannot say
#
# - The effects, even of the recalibrated fit, are those of the old sites. Coinsurance may work
#   differently at the new ones.
# - One correction serves everyone. If only children spend less, the fit is now wrong for both
#   children and adults. With enough labelled rows, fit the target itself.
# - Relatives are dependent too, but no column gives the family, so the standard errors are probably
#   too small.
# - A premium needs the mean, which hangs on the tail beyond these levels.
