# %% [markdown]
# # A wage gap, decomposed
#
# In 1988, black men in the United States earned less than white men at every rank. They also had
# fewer years of school, and more of them lived in the South or worked part time. How much of the
# gap, at each quantile, goes with those differences?
#
# The data are Bierens and Ginther's (2001) extract of the Census Bureau's Current Population
# Survey: all of its black men, and a random 8,000 of its white men.

# %% tags=["hidden"]
from IPython.display import Markdown

# isort: split

# %%
import numpy as np
import pandas as pd

import pycqr

data = pycqr.datasets.load("wages")
men = pd.concat([data.source, data.target])

formula = "np.log(wage) ~ education + experience + city + region + part_time"
gap = pycqr.decompose(formula, men, group="ethnicity", reference="white")
print(gap.shift)

# %% [markdown]
# The decomposition asks what white men would earn if they had the black men's covariates. That
# has an answer only if some white men resemble each black man. They do: weighting removes the
# differences in means, and keeps about half of the sample's worth.
#
# ## The parts

# %% alt="The total gap, its composition and its structure, across quantiles"
gap.plot()

# %% tags=["prose"]
parts = gap.table().set_index(["part", "tau"])
total, composition, structure = (parts.loc[x] for x in ("total", "composition", "structure"))
Markdown(f"""
At the median, black men's log wage is {-total.estimate[0.5]:.2f} lower. Composition accounts for
{-composition.estimate[0.5]:.2f} of that (95% limits {-composition.conf_high[0.5]:.2f} to
{-composition.conf_low[0.5]:.2f}), and over the nine deciles for
{composition.estimate.sum() / total.estimate.sum():.0%} of the gap. The paler band holds all nine
at once. For the structure it stays below zero, so at every decile black men earn less than white
men with the same covariates would.
""")

# %% tags=["hidden"]
assert (structure.band_high < 0).all() and composition.conf_high[0.5] < 0
assert gap.shift.balance.smd_after.abs().max() < 0.05 and 0.4 < gap.shift.ess / gap.nobs < 0.7

# %% [markdown]
# ## Which covariates?

# %% alt="Each variable's contribution to the composition, across quantiles"
gap.plot("contributions")

# %% tags=["hidden"]
shares = gap.contributions().pivot(index="tau", columns="variable", values="estimate")
assert shares.loc[0.9].idxmin() == "education" and (shares.city > 0).all()
assert shares.part_time[0.1] < 5 * shares.part_time[0.9] < 0

# %% [markdown]
# Part-time work matters at the bottom, and hardly at all at the top, where schooling matters most.
# Living in a city works the other way: black men do so more often, and cities pay more.
#
# ## The other reference
#
# The answer depends on whose wages price the covariates. With black men as the reference, the gap
# changes sign, and the counterfactual rests on a smaller sample.

# %%
turned = pycqr.decompose(formula, men, group="ethnicity", reference="black", tau=[0.1, 0.5, 0.9])
print(turned.table().iloc[:, :6].round(3))

# %% [markdown]
# The structure is what these five covariates leave. It holds discrimination in pay, and also
# whatever was not measured, such as the quality of schools. Nor is the composition free of
# discrimination, since schooling and part-time work may be its results.

# %% tags=["hidden"]
assert np.allclose(turned.table().estimate[:3], -total.estimate[[0.1, 0.5, 0.9]])
