# %% [markdown]
# # Watching a deployed model
#
# A model that predicts weekly wages was tested once, and is now used on other people. Their wages
# are unknown. How large are its errors among them, and how far can each prediction be trusted?
#
# The data are Bierens and Ginther's (2001) extract of the 1988 Current Population Survey. We split
# the men into three: those the model was trained on, those it was tested on, and those it now
# meets.
# The last are drawn so that more of them have long schooling.

# %% tags=["hidden"]
from IPython.display import Markdown

# isort: split

# %%
import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

import pycqr

men = pycqr.datasets.load("wages").source.sample(frac=1, random_state=0)
covariates = ["education", "experience", "city", "region", "part_time"]
x = men[covariates].astype(dict.fromkeys(covariates[2:], "category"))
model = HistGradientBoostingRegressor(loss="absolute_error", random_state=0)
men["predicted"] = model.fit(x[:2000], men["wage"][:2000]).predict(x)

tested, later = men[2000:5000], men[5000:]
users = later[np.random.default_rng(0).random(len(later)) < 1.4 ** (later["education"] - 18)]

# %% [markdown]
# ## Its error among the users
#
# `offset()` makes the model's prediction a known part of every quantile, so that pycqr learns only
# its errors. The source must be rows that the model was not trained on.

# %%
formula = "wage ~ education + experience + city + region + part_time + offset(predicted)"
fit = pycqr.cqr(formula, tested, target=users.drop(columns="wage"))

errors = {
    "absolute error": lambda y, rows: abs(y - rows["predicted"]),
    "misses by 300": lambda y, rows: abs(y - rows["predicted"]) > 300,
}
table = fit.population_statistics(of=errors).set_index("statistic")
print(table.loc[list(errors)].drop(columns="at").round(3))

# %% tags=["prose"]
before, after = (abs(rows["wage"] - rows["predicted"]) for rows in (tested, users))
error = table.loc["absolute error"]
assert before.mean() < min(error["conf_low"], after.mean())
assert abs(error["estimate"] - after.mean()) < 2 * np.hypot(error["std_error"], after.sem())
Markdown(f"""
In its test the model missed by {before.mean():.0f} dollars on average. Among the users we expect
{error["estimate"]:.0f}, without having seen one of their wages. That is for all men like them:
these {len(users)} give {after.mean():.0f}, with a standard error of {after.sem():.0f}.
""")

# %% [markdown]
# `by=` shows where the errors are.

# %%
by_region = fit.population_statistics(of=errors, by="region").query("statistic == 'absolute error'")
print(by_region[["region", "estimate", "conf_low", "conf_high"]].round(0).to_string(index=False))

# %% [markdown]
# ## Intervals around its predictions

# %%
intervals = fit.predict_interval(users, level=0.9)
print(users[["education", "predicted"]].join(intervals).head().round(0))

# %% tags=["prose"]
held = users["wage"].between(intervals["lower"], intervals["upper"]).mean()
width = np.quantile(abs(tested["wage"] - tested["predicted"]), 0.9)
plain = (abs(users["wage"] - users["predicted"]) <= width).mean()
assert plain < 0.88 < held < 0.94
Markdown(f"""
They hold {held:.0%} of the users' wages. One margin for all, taken from the test, holds
{plain:.0%}.
""")

# %% alt="The distribution of wages among the tested men and among the users"
fit.plot("distribution")

# %% [markdown]
# This assumes that men with the same covariates earn alike in both groups. If wages themselves
# drift, only labelled rows can show it: see [When reweighting cannot help](medical_spending.md).
