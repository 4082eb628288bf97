"""The real data sets that ship with the package."""

import json
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import pandas as pd

from pycqr.common.messages import phrase
from pycqr.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Real rows split into a source and a target.

    Attributes
    ----------
    source, target
        The two samples. The target's response is there only for scoring.
    formula
        A reasonable first model.
    shift
        Whether the split is natural or induced, and how it was made.
    cluster
        The column that identifies dependent rows, if there is one.
    columns
        The meaning and unit of each column.
    """

    name: str
    source: pd.DataFrame
    target: pd.DataFrame
    formula: str
    description: str
    shift: str
    origin: str
    licence: str
    citation: str
    cluster: str | None
    columns: dict[str, str]

    def __repr__(self) -> str:
        return (
            f"Dataset({self.name!r}: {len(self.source):,} source and {len(self.target):,} "
            f"target rows, {self.formula})"
        )


def names() -> list[str]:
    """The names that `load` accepts."""
    return list(_catalogue())


def load(name: str) -> Dataset:
    """Read a shipped data set, such as `"concrete"`. `names` lists them."""
    catalogue = _catalogue()
    if not isinstance(name, str) or name not in catalogue:
        raise InputError(
            f"Unknown data set {name!r}. Choose one of {', '.join(catalogue)}, "
            "or use " + phrase("simulate") + " for the paper's designs."
        )
    with files("pycqr.data").joinpath(f"{name}.csv.gz").open("rb") as file:
        rows = pd.read_csv(file, compression="gzip")
    side = rows.pop("sample")
    source, target = (rows[side == s].reset_index(drop=True) for s in ("source", "target"))
    return Dataset(name, source, target, **catalogue[name])


def _catalogue() -> dict[str, dict[str, Any]]:
    return json.loads(files("pycqr.data").joinpath("datasets.json").read_text(encoding="utf-8"))
