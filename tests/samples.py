"""Small samples and quick fits, for tests in which accuracy is not the point."""

import numpy as np
import pandas as pd
import pytest

import pycqr

METHODS = ("net", "paper", "linear")
LEVELS = [0.1, 0.5, 0.9]
FORMULA = "y ~ x + z + g + b"
QUICK = pycqr.Control(steps=20, ratio_steps=15, members=2)

# So few steps never settle, and a small sample leaves a few rows beyond its range.
tolerant = pytest.mark.filterwarnings(
    "error", "ignore::pycqr.ConvergenceWarning", "ignore::pycqr.OverlapWarning"
)


def draw(rows=200, seed=0, shift=0.0):
    """A float `x`, an integer `z`, text `g`, a boolean `b`, and `y`, linear in them."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": rng.normal(shift, 1, rows),
            "z": rng.integers(1, 30, rows),
            "g": rng.choice(["a", "b", "c"], rows),
            "b": rng.random(rows) < 0.4,
        }
    )
    return frame.assign(y=2 * frame.x + 0.1 * frame.z + (frame.g == "b") + rng.normal(size=rows))


def fit(data, formula=FORMULA, **options):
    return pycqr.cqr(formula, data, **{"tau": LEVELS, "control": QUICK, **options})


def put(frame, name, rows, value):
    """A copy of `frame` with `value` in some rows of one column."""
    values = frame[name].astype(object if isinstance(value, str) else frame[name].dtype)
    return frame.assign(**{name: values.mask(frame.index.isin(rows), value)})


def assert_same(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(np.asarray(found), np.asarray(expected), tolerance, tolerance)


def refused(pattern):
    return pytest.raises(pycqr.InputError, match=pattern)


def normal(rows, columns, seed=0):
    """Standard normal `x0`, `x1` and so on, and `y`, twice `x0` plus standard normal noise."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return frame.assign(y=2 * frame.x0 + rng.normal(size=rows))


def terrain(rows, seed=0, others=0, noise=0.2):
    """`y` has detail in `east` and `north` that is too fine for networks."""
    rng, waves = np.random.default_rng(seed), np.random.default_rng(0).normal(0, 25, (3, 40))
    frame = pd.DataFrame(rng.random((rows, 2 + others))).add_prefix("x")
    frame = frame.rename(columns={"x0": "east", "x1": "north"})
    detail = np.cos(frame[["east", "north"]].to_numpy() @ waves[:2] + waves[2]).sum(axis=1)
    return frame.assign(y=3 * frame.east + detail / 5 + noise * rng.normal(size=rows))


def hospitals(names, rows=40, seed=0, between=1.0):
    """Rows of these sites. `shift`, and the site's constant `beds`, follow from the site alone."""
    rng, parts = np.random.default_rng(seed), []
    for name in names:
        shift, beds = np.random.default_rng([name, 7]).normal(size=2)
        columns = {"site": f"h{name}", "x": rng.normal(size=rows), "beds": beds}
        parts.append(pd.DataFrame({**columns, "shift": between * shift}))
    frame = pd.concat(parts, ignore_index=True)
    return frame.assign(y=frame.x + frame["shift"] + rng.normal(size=len(frame)))


def years(numbers, rows=100, seed=0, trend=0.5):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"year": np.repeat(numbers, rows)})
    frame["x"] = rng.normal(size=len(frame))
    return frame.assign(y=frame.x + trend * (frame.year - 2000) + rng.normal(size=len(frame)))
