"""A first look, on real data: `python -m pycqr.demo [FOLDER]`."""

import argparse
import warnings
from collections.abc import Sequence
from pathlib import Path
from textwrap import fill
from typing import Any

import matplotlib.pyplot as plt

import pycqr
from pycqr.report.plots import KINDS


def main(argv: Sequence[str] | None = None, control: pycqr.Control | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m pycqr.demo",
        description="Fit the concrete data, print the summary and comparison, and write the plots.",
    )
    parser.add_argument(
        "folder", nargs="?", type=Path, default="demo-output", help="default: %(default)s"
    )
    folder = parser.parse_args(argv).folder
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make the folder {str(folder)!r}: {error.strerror}")

    data = pycqr.datasets.load("concrete")
    print(fill(data.description, 80), end="\n\n", flush=True)
    # The summary reports the unsupported rows that this would warn of.
    with warnings.catch_warnings(action="ignore", category=pycqr.OverlapWarning):
        fit = pycqr.cqr(
            data.formula,
            data.source,
            target=data.target,
            tau=[0.1, 0.5, 0.9],
            cluster=data.cluster,
            control=control,
        )
    print(fit.summary(), end="\n\n")

    scores = fit.compare(data.target, quiet=True)
    losses = scores.pivot_table("loss", "model", "tau", sort=False)
    print("Check loss on the target's own responses, which the fit never saw:")
    print(losses.to_string(float_format="{:.3f}".format, index_names=False))
    print(fill(scores.attrs["verdict"], 80), end="\n\n")

    options: dict[str, dict[str, Any]] = {
        "fit": {"variable": "age"},
        "compare": {"test": data.target},
    }
    for kind in KINDS:
        figure = fit.plot(kind, **options.get(kind, {}))
        figure.savefig(folder / f"{kind}.png", dpi=150)
        plt.close(figure)
    print(f"Wrote {', '.join(f'{kind}.png' for kind in KINDS)} to {folder}")


if __name__ == "__main__":
    main()
