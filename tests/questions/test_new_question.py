"""A question about a population takes one short file, and three lines in `Result`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest

import pycqr
from tests.samples import assert_same, draw, fit, refused

QUESTION = Path(__file__).with_name("new_question.py")
IMPORT = "from pycqr.questions.share_below import SHARE_BELOW\n"
METHOD = """\
    def share_below(self, at, level=0.95, by=None):
        return SHARE_BELOW.table(self._fit, tuple(at), level, by)
"""
SCRIPT = """
import joblib, pycqr

source, target = joblib.load("rows")
fit = pycqr.cqr("y ~ x + z + g", source, target=target, method="linear")
fit.save("new.pycqr")
answers = {
    "whole": fit.share_below([0, 2]),
    "by": fit.share_below([0, 2], by="g"),
    "alone": pycqr.cqr("y ~ x", source, method="linear").share_below([0, 2]),
    "loaded": pycqr.load("new.pycqr").share_below([0, 2]),
}
try:
    pycqr.load("old.pycqr").share_below([0, 2])
except pycqr.InputError as error:
    answers["declined"] = str(error)
joblib.dump(answers, "answers")
"""
SOURCE, TARGET = draw(2_000), draw(2_000, seed=1, shift=0.5)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("later release")
    package = shutil.copytree(Path(pycqr.__file__).parent, folder / "pycqr")
    shutil.copy(QUESTION, package / "questions" / "share_below.py")
    text = (package / "result.py").read_text(encoding="utf-8")
    text = text.replace("import os\n", f"import os\n{IMPORT}", 1)
    text = text.replace("    def __repr__", f"{METHOD}    def __repr__", 1)
    (package / "result.py").write_text(text, encoding="utf-8")
    joblib.dump((SOURCE, TARGET), folder / "rows")
    fit(SOURCE, method="linear").save(folder / "old.pycqr")
    environment = {**os.environ, "PYTHONPATH": str(folder)}
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=folder, env=environment, check=True)
    return folder


@pytest.fixture
def answers(folder):
    return joblib.load(folder / "answers")


def test_it_is_short():
    assert len(QUESTION.read_text().splitlines()) < 60 and (IMPORT + METHOD).count("\n") == 3


def test_without_a_target_it_is_a_binomial_share(answers):
    shares = np.array([(SOURCE.y <= at).mean() for at in (0, 2)])
    assert_same(answers["alone"]["estimate"], shares)
    assert_same(answers["alone"]["std_error"], np.sqrt(shares * (1 - shares) / 2_000))


def test_its_limits_hold_the_targets_shares_also_in_each_group(answers):
    people = TARGET  # whose responses the fit never saw
    truths = {
        "whole": [(people.y <= at).mean() for at in answers["whole"]["at"]],
        "by": [(people.y[people.g == x.g] <= x.at).mean() for x in answers["by"].itertuples()],
    }
    assert list(answers["by"]["g"]) == list("aabbcc")
    for name, truth in truths.items():
        table = answers[name]
        assert (table["band_low"] < truth).all() and (truth < table["band_high"]).all()
        assert (table["conf_high"] - table["conf_low"] < 0.08).all()


def test_it_is_saved_and_an_older_file_declines_it_by_name(answers):
    assert answers["loaded"].equals(answers["whole"])
    assert "'share below'" in answers["declined"] and "include_data=True" in answers["declined"]


def test_an_earlier_release_refuses_its_file_by_name(folder):
    with refused("'share below'.*Upgrade pycqr"):
        pycqr.load(folder / "new.pycqr")
