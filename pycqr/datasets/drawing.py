"""Drawing samples from a design."""

import zlib

import numpy as np
import pandas as pd

from pycqr.datasets.paper import DESIGNS
from pycqr.datasets.simulation import Design, Sampler, Simulation, checked_count, per_row
from pycqr.errors import InputError


def designs() -> list[str]:
    """The names of the paper's six designs, in the order of its tables."""
    return list(DESIGNS)


def simulate(
    design: str | Design,
    n: int,
    seed: int = 0,
    *,
    n_target: int = 1000,
    n_unlabeled: int = 1000,
    n_test: int = 10_000,
) -> Simulation:
    """Draw data whose true quantiles and density ratio are known.

    Parameters
    ----------
    design
        One of `designs()`, or your own `Design`.
    n
        Labelled source rows.
    seed
        Each sample has its own random stream, so changing one size leaves the others' rows alone.
    n_target, n_unlabeled, n_test
        Rows in `.target`, `.unlabeled` and `.test`. The defaults are the paper's.
    """
    design = as_design(design)
    n = checked_count(n, "n", 1)
    n_target = checked_count(n_target, "n_target", 1)
    n_unlabeled = checked_count(n_unlabeled, "n_unlabeled", 0)
    n_test = checked_count(n_test, "n_test", 0)
    streams = np.random.default_rng(checked_count(seed, "seed", 0)).spawn(4)
    return Simulation(
        design,
        source=_labelled(design, design.source, streams[0], n),
        target=_labelled(design, design.target, streams[1], n_target),
        unlabeled=_covariates(design.source, streams[2], n_unlabeled),
        test=_labelled(design, design.target, streams[3], n_test),
    )


def as_design(design: str | Design) -> Design:
    """The design itself, or the paper's design of that name."""
    if isinstance(design, Design):
        return design
    if isinstance(design, str) and design in DESIGNS:
        return DESIGNS[design]
    raise InputError(f"Unknown design {design!r}. Give a `Design` or one of {', '.join(DESIGNS)}.")


def repeat_seed(seed: int, design: str, n: int, repeat: int) -> int:
    """The seed of one repeat, which does not depend on what else a study runs or in what order."""
    entropy = [seed, zlib.crc32(design.encode()), n, repeat]  # `hash` differs between processes
    return int(np.random.SeedSequence(entropy).generate_state(1)[0] >> 1)


def _covariates(sampler: Sampler, rng: np.random.Generator, n: int) -> pd.DataFrame:
    frame = sampler(rng, n)
    if not isinstance(frame, pd.DataFrame) or len(frame) != n or not frame.shape[1]:
        raise InputError("A design's `source` and `target` must return a DataFrame of `n` rows.")
    if "y" in frame.columns:
        raise InputError("A design's covariates cannot be named 'y': that is the response.")
    return frame


def _labelled(design: Design, sampler: Sampler, rng: np.random.Generator, n: int) -> pd.DataFrame:
    frame = _covariates(sampler, rng, n)
    levels = np.maximum(rng.random(n), 2.0**-53)  # a level of exactly 0 has no finite quantile
    y = per_row(design.quantile(frame, levels), frame, "quantile")
    return frame.assign(y=y)[["y", *frame.columns]]
