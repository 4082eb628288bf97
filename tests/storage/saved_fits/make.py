"""Write the fits of the current format version that every later release must open.

Run `python -m tests.storage.saved_fits.make` once for each new version.
Released files never change.
"""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import pycqr
from pycqr.models.kriged import ExactKriging
from pycqr.storage.archive import VERSION
from tests.samples import LEVELS, METHODS, draw, put

FOLDER = Path(__file__).parent
NEW_ROWS = pd.DataFrame(
    {"x": [-1, 0.2, np.nan], "z": [3, 15, 28], "g": ["a", "b", "c"], "b": [True, False, True]}
)
DRIFTED = draw(80, seed=1, shift=0.8).assign(y=lambda rows: rows.y + 1)
QUESTIONS = {
    "predict": lambda fit: fit.predict(NEW_ROWS),
    "predict_interval": lambda fit: fit.predict_interval(NEW_ROWS, 0.6),
    "cdf": lambda fit: fit.cdf(NEW_ROWS, 2),
    "density_ratio": lambda fit: fit.density_ratio(NEW_ROWS),
    "params": lambda fit: fit.params,
    "bse": lambda fit: fit.bse,
    "population_quantiles": lambda fit: fit.population_quantiles(),
    "held_out": lambda fit: fit.summary().performance,
    "ess": lambda fit: fit.shift.ess,
    "resid": lambda fit: fit.resid[:3],
    "weights": lambda fit: fit.weights[:5],
    "unsupported": lambda fit: fit.shift.unsupported.sum(),
    "check": lambda fit: fit.check(DRIFTED).table[["tau", "expected"]],
    "equality": lambda fit: fit.equality_test()["p_value"],
    "temper": lambda fit: fit.temper,
    "compare": lambda fit: fit.compare(quiet=True)["loss"],
    "effects at 0.3": lambda fit: fit.effects(0.3)["std_error"],
    "covariance": lambda fit: fit.cov_params()[0.5],
    "nid": lambda fit: fit.params_table(se="nid")["std_error"],
    "population at 0.3": lambda fit: fit.population_quantiles(0.3, 0.8),
    "band": lambda fit: fit.confidence_band(NEW_ROWS[:2])["conf_low"],
    "quantile_effects": lambda fit: fit.quantile_effects()[["estimate", "band_low"]],
    "limits of parts": lambda gap: gap.table(0.9)[["conf_low", "conf_high", "p_value"]],
    "sites": lambda fit: fit.sites[["shift", "shift_low", "scale"]],
    "limits": lambda fit: fit.population_quantiles()[["estimate", "conf_low", "conf_high"]],
    "statistics": lambda fit: fit.population_statistics(inequality=True)[["estimate", "conf_low"]],
    "mean": lambda fit: fit.population_statistics().iloc[0, 2:4].astype(float),
    "treatment_effects": lambda fit: fit.treatment_effects()[["estimate", "conf_high"]],
    "parts of statistics": lambda gap: gap.statistics()[["estimate", "std_error"]],
    "structure": lambda gap: gap.contributions(part="structure")["estimate"],
    "parts": lambda gap: gap.table()[["estimate", "std_error"]],
}
# A file with data holds the models alone, and a later release may improve what is inferred.
WITH_DATA = ("predict", "cdf", "density_ratio", "resid", "weights")
WITHOUT_DATA = (*list(QUESTIONS)[:9], "check", "equality", "covariance", "band")


def answers(fit, questions):
    return {name: np.ravel(QUESTIONS[name](fit)).tolist() for name in questions}


def other_kinds(control):
    """Those that write fields which a plain fit leaves empty."""
    rows, options = draw(3_000), {"tau": LEVELS, "control": control}
    rows["y"] += 3 * np.sin(12 * rows["x"]) * (rows["x"] > 1.2)
    focused = pycqr.cqr("y ~ x + z", rows, target=rows[rows["x"] > 1.2], **options)
    assert focused.temper > 0
    table = pycqr.margins({"x": {"mean": 0.3, "sd": 0.9}}, n=400)
    trial = pycqr.cqr("y ~ x + z", rows[:300], target=table, treatment="b", **options)
    skewed = rows.assign(y=rows["y"] * np.where(rows["z"] < 4, 0.3, 1))
    corrected = pycqr.cqr("y ~ x + z", skewed, **options)
    assert corrected._fit.model.blend.correction
    gap = pycqr.decompose("y ~ x", rows[:300], group="b", **options)
    return {
        "corrected": (corrected, ("predict", "predict_interval", "band")),
        "focused": (focused, ("predict", "predict_interval", "band", "temper")),
        "trial": (trial, ("predict", "density_ratio", "quantile_effects")),
        "decomposition": (gap, ("parts", "limits of parts")),
    }


def added_parts(control):
    """A closed form, and each kind of kriging, whose files need their rows."""
    rows, options = draw(400), {"tau": LEVELS, "control": control}
    quiet = rows.eval("y = z + sin(2 * x) + y / 1000")
    closed = pycqr.cqr("y ~ x + I(x + z / 300)", quiet, **options)
    exact = pycqr.cqr("y ~ x + z", rows.eval("y = x * z + sin(3 * x) + y / 100"), **options)
    rows["y"] += 5 * np.random.default_rng(0).normal(size=30)[rows["z"]]
    local = pycqr.cqr("y ~ x + z + offset(b * 2)", rows, **options)
    assert isinstance(exact._fit.model.neighbours.adjustments[-1].kriging, ExactKriging)
    assert any(getattr(x.fit, "start", None) for x in closed._fit.model.blend.general)
    assert local._fit.model.neighbour_gain
    questions = ("predict", "predict_interval", "band")
    return {
        "closed_form": (closed, False, questions),
        "exact_kriging": (exact, True, ("predict", "cdf")),
        "local_kriging": (local, True, ("predict", "cdf")),
    }


def write_added_parts(control):
    expected = {}
    for kind, (fit, has_data, questions) in added_parts(control).items():
        fit.save(path := FOLDER / f"v{VERSION}_{kind}.pycqr", include_data=has_data)
        expected[path.name] = answers(fit if has_data else pycqr.load(path), questions)
    (FOLDER / f"v{VERSION}_added.json").write_text(json.dumps(expected) + "\n")


def write_later_parts(control):
    """Sites, periods, survey designs, statistics and censoring."""
    rows, target, options = draw(300), draw(100, 1, 0.4), {"tau": LEVELS, "control": control}
    rows = rows.assign(place=rows["z"] % 6, time=rows["y"].clip(upper=3), event=rows["y"] < 3)
    rows["y"] += rows["place"] / 2
    design = pycqr.survey(rows, "z", "g", "place").calibrate({"b": {False: 2_500, True: 2_000}})
    surv, usual = "Surv(time, event) ~ x + z", ("predict", "predict_interval", "band", "limits")
    kinds = {
        "sites": (pycqr.cqr("y ~ x", rows, site="place", **options), (*usual, "sites")),
        "periods": (pycqr.cqr("y ~ x", rows, period="place", **options), (*usual, "sites")),
        "censored": (pycqr.cqr(surv, rows, target=target, **options), (*usual, "statistics")),
        "censored_linear": (pycqr.cqr(surv, rows, tau=LEVELS, method="linear"), (*usual, "bse")),
        "censored_with_data": (pycqr.cqr(surv, rows, **options), ("predict", "cdf", "resid")),
        "survey_with_data": (pycqr.cqr("y ~ 1", design), ("mean",)),
        "arms": (pycqr.cqr("y ~ x", design, treatment="b", **options), ("treatment_effects",)),
        "gap": (
            pycqr.decompose("y ~ x", rows, "b", **options),
            ("parts of statistics", "structure"),
        ),
    }
    expected = {}
    for kind, (fit, questions) in kinds.items():
        fit.save(path := FOLDER / f"v{VERSION}_{kind}.pycqr", kind.endswith("with_data"))
        expected[path.name] = answers(fit, questions)
    (FOLDER / f"v{VERSION}_later.json").write_text(json.dumps(expected) + "\n")


def main():
    source = put(draw(120), "x", range(6), np.nan).rename(index="row {}".format)
    target = draw(80, seed=1, shift=0.8)
    control = pycqr.Control(width=6, members=2, steps=150, ratio_width=4)
    expected = {}
    for method in METHODS:
        options = {"tau": LEVELS, "target": target, "method": method, "missing": "keep"}
        fit = pycqr.cqr("y ~ scale(x) + bs(z, df=3) + g + b", source, control=control, **options)
        for has_data in (False, True):
            name = f"v{VERSION}_{method}{'_with_data' if has_data else ''}.pycqr"
            fit.save(FOLDER / name, include_data=has_data)
            expected[name] = answers(fit, WITH_DATA if has_data else WITHOUT_DATA)
    for kind, (fit, questions) in other_kinds(replace(control, neighbours=False)).items():
        fit.save(FOLDER / f"v{VERSION}_{kind}.pycqr")
        expected[f"v{VERSION}_{kind}.pycqr"] = answers(fit, questions)
    (FOLDER / f"v{VERSION}.json").write_text(json.dumps(expected) + "\n")
    write_added_parts(control)
    write_later_parts(replace(control, neighbours=False))


if __name__ == "__main__":
    main()
