# %% [markdown]
# # Reference centiles for a new population
#
# A baby is called small for its gestational age when it weighs less than the 10th centile of babies
# born after as many weeks. A hospital needs that curve, needs to know how sure it is, and wants a
# z-score for each baby.
#
# The source is a sample of American births in 2014. The new population is North Carolina's in 2004,
# whose mothers are younger and smoke more. We keep its birth weights aside until the end.

# %% tags=["hidden"]
from IPython.display import Markdown

# isort: split

# %%
import pandas as pd
from scipy.stats import norm

import pycqr

births = pycqr.datasets.load("births")
target = births.target.drop(columns="weight")
fit = pycqr.cqr(births.formula, births.source, target=target, tau=[0.1, 0.5, 0.9])

# %% [markdown]
# ## The chart
#
# `by` gives a panel for each sex, and `at` holds the other variables where the reference is meant
# to apply: here, a mother of 27 who does not smoke.

# %% alt="Centiles of birth weight by week for girls and boys, with their bands"
fit.plot("fit", variable="weeks", by="sex", at={"mother_age": 27, "smoker": "no"})

# %% [markdown]
# ## How sure is the 10th centile?
#
# The bands are confidence limits for each curve, and not a range for a baby.

# %%
girls = pd.DataFrame({"weeks": [28, 34, 40], "sex": "female", "mother_age": 27, "smoker": "no"})
band = fit.confidence_band(girls.set_index("weeks", drop=False), tau=0.1)
print(band.round({"estimate": 0, "std_error": 0, "conf_low": 0, "conf_high": 0}))

# %% tags=["prose"]
early, term = (band.set_index("row").loc[weeks] for weeks in (28, 40))
few = (births.source["weeks"] <= 30).sum()
Markdown(f"""
At 40 weeks the 10th centile is {term["estimate"]:,.0f} g, with limits of {term["conf_low"]:,.0f}
and {term["conf_high"]:,.0f}. At 28 weeks the limits are {early["conf_low"]:,.0f} and
{early["conf_high"]:,.0f}, since only {few} of the {fit.nobs} source births came at 30 weeks or
sooner. This sample can give a chart for babies near term, and not for the very premature.
""")

# %% tags=["hidden"]
assert early["std_error"] > 2 * term["std_error"] and 2_700 < term["estimate"] < 3_200

# %% [markdown]
# ## A z-score for each baby
#
# `cdf` gives a baby's own centile among babies with the same covariates. Its normal quantile is the
# z-score, which needs no assumption that weights are normal. We now open the target's weights.

# %%
babies = births.target.assign(centile=fit.cdf(births.target, "weight"))
babies["z"] = norm.ppf(babies["centile"])
print(babies.head().round(2))

# %%
print(fit.check(births.target))

# %% tags=["prose"]
small = (babies["centile"] < 0.1).mean()
Markdown(f"""
If the chart fits the new population, its z-scores have mean 0 and standard deviation 1. They have
{babies["z"].mean():.2f} and {babies["z"].std():.2f}, and {small:.1%} of the babies lie under their
10th centile. `check` tests that formally. Had it failed, `recalibrate` would have moved the chart
to these babies.
""")

# %% tags=["hidden"]
assert abs(babies["z"].mean()) < 0.15 and 0.07 < small < 0.14
assert not fit.check(births.target).rejected

# %% [markdown]
# ## What it cannot say
#
# - A network's band covers the true curve 95% of the time on average over the target. Where births
#   are few it can cover less often, and it does not hold the whole curve at once.
# - Babies born early are not like those who stay in the womb, so this is a reference for birth
#   weight and not for fetal growth.
# - It is an example from a small sample, and not for clinical use.
