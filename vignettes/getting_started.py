# %% [markdown]
# # Getting started
#
# How much does a household spend on food, given its income? A regression for the mean gives one
# number. Quantile regression gives the range, from the frugal household to the lavish one.
#
# We have Engel's budgets of Belgian working-class households, in francs a year. Suppose that we
# know the spending of only some of them, the **source**, and want the answer for a richer group,
# the **target**, of which we know only incomes. That is covariate shift. It can be corrected if
# households with the same income spend alike in both groups, and if the source has some households
# like each of the target's. The first holds here, because the split was drawn at random by income.

# %% tags=["hidden"]
from IPython.display import Markdown

# isort: split

# %% [markdown]
# ## The fit

# %%
import pandas as pd

import pycqr

engel = pycqr.datasets.load("engel")
target = engel.target[["income"]]

fit = pycqr.cqr("foodexp ~ income", data=engel.source, target=target, tau=[0.1, 0.5, 0.9])
print(fit.summary())

# %% tags=["prose"]
shift, slope = fit.shift, fit.params.loc["income"]
income = shift.balance.loc["income"]
low, high = fit.conf_int().loc["income", 0.5]
p_value = fit.equality_test()["p_value"].iloc[0]
evidence = "does not settle that" if p_value > 0.05 else "supports that"
Markdown(f"""
Read it from the top.

**Can the source speak for the target?** Mean income is {income["source"]:,.0f} francs in the source
and {income["target"]:,.0f} in the target. pycqr estimates how much likelier each source row is in
the target, and weighting by that ratio moves the source's mean to {income["weighted"]:,.0f}. It has
a price: the {fit.nobs} households are then worth {shift.ess:.0f}, the *effective size*. Of the
target's {len(target)}, the *unsupported* ones number {shift.unsupported.sum()}: the source has no
household like them.

**Were the weights used?** Always for the effects and the scores, which describe the target. They
enter the predictions only if that clearly lowers the held-out loss. *Temper* is their share of the
predictions, here {fit.temper:.2g}. The *stack* says which networks and straight lines were blended.

**What does it say?** A network has no coefficients, so the tables give its slope averaged over the
target. Another franc of income goes with {slope[0.5]:.2f} francs more on food at the median (95%
limits {low:.2f} to {high:.2f}). The slope is {slope[0.1]:.2f} at the level 0.1 and {slope[0.9]:.2f}
at 0.9, which suggests that spending fans out as income grows. The test of equality
(p = {p_value:.2f}) {evidence}.

**Is it calibrated?** Each coverage should lie within about two standard errors of its level.
""")

# %% tags=["hidden"]
assert income["source"] < income["weighted"] and shift.ess < 0.7 * fit.nobs
assert slope[0.1] < slope[0.9] and low > 0

# %% [markdown]
# ## The process plot

# %% alt="The effect of income on food spending across quantile levels"
fit.plot("process")

# %% [markdown]
# This is the same effect at every level from low to high, with its 95% band. A flat curve would
# mean that income moves the whole distribution of spending by one amount. A rising one means that
# it also widens it. Least squares can only be flat, and the dash-dotted line is linear quantile
# regression. The band holds each level on its own; `simultaneous=True` adds one for
# the whole curve.
#
# ## The comparison
#
# Was a network worth it? `compare` scores the fit and its simpler rivals on rows that none of them
# trained on, weighted to stand for the target.

# %% alt="The loss of the network and its rivals at each level"
fit.plot("compare")

# %% tags=["hidden"]
assert "network beats" not in fit.compare().attrs["verdict"]

# %% [markdown]
# Lower loss is better. On the right, a rival whose bar lies wholly above zero is clearly worse than
# this fit. `fit.compare()` gives the same numbers as a table. The network does not beat a straight
# line here. With so few households and a nearly linear relation, we would report the fit from
# `method="linear"`. For [concrete](concrete.md) the verdict is the opposite.
#
# ## Predictions

# %%
households = pd.DataFrame({"income": [600, 1200]}, index=["poorer", "richer"])
print(fit.predict(households).join(fit.predict_interval(households, level=0.8)).round())

# %% [markdown]
# The first three columns are the fitted quantiles. `lower` and `upper` are calibrated on held-out
# rows to hold 80% of the target's households, so use them when coverage matters.
#
# ## What it cannot say
#
# - The effects compare households. They do not say what one family would do with a rise in pay.
# - Quantiles for unsupported households are extrapolations.
# - Nothing above tests that both groups spend alike at the same income. That takes some responses
#   from the target, as in [medical spending](medical_spending.md).
#
# [Reading a result](../docs/results.md) explains every line of the summary and every plot.
