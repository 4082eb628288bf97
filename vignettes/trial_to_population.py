# %% [markdown]
# # A trial, carried to another population
#
# The RAND Health Insurance Experiment assigned families to plans that made them pay none, some or
# nearly all of their medical bills. Suppose that we have its records from four sites, and must say
# what cost sharing would do to spending in two others. Of those we have only a published table.
#
# The data are Cameron and Trivedi's (2005) extract, with a row for each year of each person. We
# make the table from the other two sites' rows, and keep their spending sealed until the end.

# %% tags=["hidden"]
from IPython.display import Markdown

# isort: split

# %%
import pandas as pd

import pycqr

data = pycqr.datasets.load("randhie")


def with_plan(rows):
    rows = rows[(rows.deductible == "no") & (rows.coinsurance <= 95)]
    plan = pd.cut(rows.coinsurance, [-1, 0, 50, 95], labels=["free", "25-50%", "95%"])
    return rows.assign(plan=plan)


trial, sealed = with_plan(data.source), with_plan(data.target)
people = sealed.drop_duplicates("person")
table = {
    "age": people.age.agg(mean="mean", sd="std").round(1).to_dict(),
    "education": round(people.education.mean(), 1),
    "sex": people.sex.value_counts().to_dict(),
    "health": people.health.value_counts().to_dict(),
}
for name, margin in table.items():
    print(name, margin)

# %% [markdown]
# ## The fit
#
# `treatment` names the arms, and the first is the reference. `n` says how many people the table
# describes, so that the limits allow for its error too.

# %%
fit = pycqr.cqr(
    "spending ~ age + education + sex + health + diseases + limitation",
    trial,
    treatment="plan",
    target=pycqr.margins(table, n=len(people)),
    cluster="person",
    tau=[0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9],
)
print(fit.shift.balance.round(2))
print(fit.shift.arms.round(2))

# %% [markdown]
# The target has less schooling and poorer health than the trial, and raking matches both exactly.
# Each arm must then stand for that whole population. `ess` is what its rows are worth for that.
#
# ## The effects

# %% alt="The effect of each plan on the quantiles of spending, against free care"
fit.plot("quantile_effects")

# %% tags=["prose"]
effects = fit.quantile_effects().set_index(["term", "tau"]).loc["plan[T.95%]"]
free = fit.population_quantiles().set_index(["plan", "tau"]).loc["free"].estimate
Markdown(f"""
With free care, the target's median would be {free[0.5]:.0f} dollars a year. Paying 95% of the
bills would lower it by {-effects.estimate[0.5]:.0f} (95% limits {-effects.conf_high[0.5]:.0f} to
{-effects.conf_low[0.5]:.0f}), and the 0.8 quantile by {-effects.estimate[0.8]:.0f}. These compare
the two distributions. They do not say how much any one person's spending would fall.
""")

# %% tags=["hidden"]
assert effects.band_high[0.5] < 0 and effects.estimate[0.8] < effects.estimate[0.5]
assert fit.shift.balance.smd_after.abs().max() < 1e-6

# %% [markdown]
# ## Was it right?
#
# The trial ran in the two other sites as well, so we can unseal them.

# %%
there = pycqr.cqr(fit.formula, sealed, treatment="plan", cluster="person", tau=[0.5, 0.8])
columns = ["estimate", "conf_low", "conf_high"]
both = {"carried": fit.quantile_effects([0.5, 0.8]), "observed": there.quantile_effects()}
print(
    pd.concat({k: x.set_index(["term", "tau"])[columns] for k, x in both.items()}, axis=1).round()
)

# %% tags=["prose"]
observed = there.population_quantiles(0.5).estimate[0]
Markdown(f"""
Only in part. Cost sharing lowered spending there too, but by more than we said, and with free care
the median was {observed:.0f} dollars, not {free[0.5]:.0f}. The limits allow for sampling error, and
not for differences that the table leaves out. These sites differ in more than age, schooling and
health, and no weighting on those can find that.
""")

# %% tags=["hidden"]
assert all((x.estimate < 0).all() for x in both.values()) and observed < 0.9 * free[0.5]
assert (both["observed"].estimate < both["carried"].estimate).mean() > 0.5
