# %% [markdown]
# # When the weights help
#
# We have a year of hourly temperatures at New York's three airports, but half of January's readings
# are lost. We want each lost reading, with a range. The target is a small part of a large source.
# A model of the whole year spends most of its detail on months that we did not ask about.
# To see what the weights do alone, we first turn off the correction from neighbouring rows.

# %% tags=["hidden"]
from IPython.display import Markdown

# isort: split

# %%
import matplotlib.pyplot as plt

import pycqr

data = pycqr.datasets.load("weather")
lost = data.target.drop(columns="temperature")
options = {"target": lost, "tau": [0.1, 0.5, 0.9], "bounds": None}
smooth = pycqr.Control(neighbours=False)
fit = pycqr.cqr(data.formula, data.source, control=smooth, **options)
for name in ("Effective size", "Stack", "Weights"):
    print(f"{name}: {fit.summary().facts[name]}")

# %% [markdown]
# Nobody told pycqr that the target is January. The density ratio found it, and a second fit was
# trained on that region alone. It joins the stack only because it lowered the loss on held-out
# rows. (`bounds=None` says that a temperature can be negative, though none was that year.)
#
# ## What the weights gained
#
# `compare` needs no target responses. It scores each model on held-out source rows, weighted to
# stand for the target. Here we also have the lost readings, so we can check its verdict.

# %%
expected = fit.compare().groupby("model")["loss"].mean()
actual = fit.compare(data.target, quiet=True).groupby("model")["loss"].mean()
print(expected.to_frame("expected").assign(actual=actual).round(2))

# %% alt="Ten days of temperatures, with the weighted and the unweighted median"
general = pycqr.cqr(data.formula, data.source, weights="none", control=smooth, **options)
days = data.target.query("airport == 'JFK' and 11 <= day <= 20")
time = days["day"] + days["hour"] / 24

figure, axes = plt.subplots(figsize=(7, 3.5))
axes.plot(time, days["temperature"], ".", color="black", label="lost reading")
axes.plot(time, general.predict(days)[0.5], color="tab:orange", label="unweighted median")
axes.plot(time, fit.predict(days)[0.5], color="tab:blue", label="weighted median")
axes.set(xlabel="Day of January, at JFK", ylabel="Temperature, °F")
axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
plt.show()

# %% tags=["prose"]
gain = 1 - actual["this fit"] / actual["net, unweighted"]
limits = fit.predict_interval(lost, level=0.9)
covered = data.target["temperature"].between(limits["lower"], limits["upper"]).mean()
width = (limits["upper"] - limits["lower"]).median()
Markdown(f"""
On the lost readings, the weighted fit's loss is {gain:.0%} below the unweighted one's. Its 90%
intervals are typically {width:.1f} degrees wide, and hold {covered:.0%} of the readings.
""")

# %% tags=["hidden"]
assert gain > 0.3 and 0.87 < covered < 0.94 and fit.temper > 0.5
assert abs(expected["this fit"] / actual["this fit"] - 1) < 0.25

# %% [markdown]
# ## With neighbours
#
# By default pycqr also corrects each prediction from the nearest source rows, if held-out rows gain
# by it. That finds much of the same detail, so the weights add less. Such a fit needs its rows:
# save it with `include_data=True`.

# %%
default = pycqr.cqr(data.formula, data.source, **options)
print(default.summary().facts["Neighbours"])
losses = default.compare(data.target, quiet=True).groupby("model")["loss"].mean()
print(losses.round(2).to_string())

# %% tags=["hidden"]
assert losses["this fit"] < min(losses["net, unweighted"], actual["this fit"])
assert losses["net, unweighted"] < 0.6 * actual["net, unweighted"]

# %% [markdown]
# ## When to expect this
#
# Weights help predictions when the target is a small part of the source, and the response has more
# detail there than a model of everything can hold. Under a broad shift a flexible model already
# fits the target's region, and pycqr leaves the weights out of training. Rows outside January still
# get the general fit.
#
# The lost readings lie between known ones, so this is interpolation and not a forecast. And no
# weights help if the response itself behaves differently in the target, as in
# [medical spending](medical_spending.md).
