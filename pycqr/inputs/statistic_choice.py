"""The arguments that choose a population's statistics."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats
from pycqr.common.settings import is_number
from pycqr.errors import InputError
from pycqr.inference import functionals
from pycqr.inference.functionals import Statistic
from pycqr.inputs import arguments
from pycqr.response.latent_scale import UNBOUNDED

_MOST_POINTS = 200


@dataclass(frozen=True, eq=False)
class Asked:
    statistics: list[Statistic]
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    transform: Callable[..., Any] | None = None
    horizon: float = np.inf

    @classmethod
    def read(
        cls,
        below: Any = None,
        shortfall: Any = None,
        inequality: Any = False,
        of: Any = None,
        transform: Any = None,
        horizon: Any = None,
    ) -> "Asked":
        lines: tuple[float, ...] = ()
        if below is not None:
            lines = tuple(
                np.unique(arguments.numbers(pd.Series(np.ravel(below)), "below")).tolist()
            )
        if not np.isfinite(lines).all() or len(lines) > _MOST_POINTS:
            raise InputError(f"`below` must be up to {_MOST_POINTS} finite values of the response.")
        try:
            taus = () if shortfall is None else arguments.taus(shortfall, _MOST_POINTS)
        except InputError as error:
            raise InputError(str(error).replace("`tau`", "`shortfall`")) from None
        statistics = functionals.chosen(
            lines, taus, arguments.choice(inequality, "inequality", [True, False])
        )
        of = {} if of is None else of
        if not (isinstance(of, Mapping) and all(map(callable, of.values()))):
            raise InputError("`of` must give each name a function of the response and the rows.")
        if taken := [x.name for x in statistics if x.name in of]:
            raise InputError(
                f"{taken[0]!r} is a statistic already. Give yours in `of` another name."
            )
        if not (transform is None or callable(transform)):
            raise InputError(f"`transform` must be an increasing function, not {transform!r}.")
        if not (horizon is None or is_number(horizon)):
            raise InputError(f"`horizon` must be one finite number, not {horizon!r}.")
        return cls(statistics, of, transform, np.inf if horizon is None else float(horizon))

    @property
    def is_plain(self) -> bool:
        """Whether the statistics are of the response as it is, as those in a file are."""
        return not (self.functions or self.transform or np.isfinite(self.horizon))

    @cached_property
    def labels(self) -> pd.DataFrame:
        names = [*(x.name for x in self.statistics), *map(str, self.functions)]
        points = [*(x.at for x in self.statistics), *[np.nan] * len(self.functions)]
        return pd.DataFrame({"statistic": pd.Series(names, dtype="str"), "at": points})

    def scale(
        self, extremes: tuple[float, float], bounds: tuple[float, float]
    ) -> Callable[[Floats], Floats]:
        """A modelled value that the transform refuses is drawn in to the responses' `extremes`."""

        def transformed(y: Floats) -> Floats:
            if self.transform is None:
                return y
            with np.errstate(all="ignore"):
                return called(self.transform, "transform", y.size, y.ravel()).reshape(y.shape)

        def scaled(y: Floats) -> Floats:
            values = transformed(y.clip(*bounds))
            if self.transform and not (is_finite := np.isfinite(values)).all():
                values = np.where(is_finite, values, transformed(y.clip(*extremes)))
            return np.minimum(values, self.horizon)

        tried = transformed(np.linspace(*extremes, 200))
        if not (np.isfinite(tried).all() and (np.diff(tried) >= 0).all()):
            raise InputError(
                "`transform` must be finite and increasing over the responses, which run from "
                "{:g} to {:g}. For any other function, use `of`.".format(*extremes)
            )
        return scaled

    def bounds(self, of_response: tuple[float, float]) -> tuple[float, float]:
        """On the scale of the statistics. An exponential is positive whatever the response is."""
        low, high = of_response
        if self.transform:
            low, high = UNBOUNDED
            with suppress(InputError), np.errstate(all="ignore"):
                ends = called(self.transform, "transform", 2, np.array(of_response))
                low, high = ends if ends[0] < ends[1] else UNBOUNDED
        return min(low, self.horizon), min(high, self.horizon)


def called(function: Callable[..., Any], name: str, rows: int, *given: Any) -> Floats:
    """The user's function, which must give a number for each row."""
    try:
        values = np.asarray(function(*given), dtype=float)
    except InputError as error:
        raise InputError(f"The function in `{name}` failed: {error}") from error
    except Exception as error:
        raise InputError(f"The function in `{name}` failed: {error!r}") from error
    if values.shape != (rows,):
        raise InputError(
            f"The function in `{name}` must give one number for each of {rows:,} rows, but "
            f"its answer has the shape {values.shape}."
        )
    return values
