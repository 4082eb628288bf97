"""Rows that stand for a population."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pycqr.common.arrays import Covariates, Floats, Ints, mean_one, thinned
from pycqr.common.memo import Memoising, memoised
from pycqr.design.specification import Design, Encoded
from pycqr.inference.sampling import SamplingDesign
from pycqr.response.observed import Response

_FEWEST_KEPT = 30  # of a group's rows


@dataclass(frozen=True, eq=False)
class Population(Memoising):
    """Encoded rows, how they were sampled, and their responses if they have any."""

    design: Design
    encoded: Encoded
    sampling: SamplingDesign
    known_response: Response | None = None

    @classmethod
    def of(cls, design: Design, encoded: Encoded) -> "Population":
        """Rows to predict at, which count equally."""
        return cls(design, encoded, SamplingDesign.simple(len(encoded)))

    def __len__(self) -> int:
        return len(self.encoded)

    def __getitem__(self, rows: Any) -> "Population":
        response = None if self.known_response is None else self.known_response[rows]
        return Population(self.design, self.encoded[rows], self.sampling[rows], response)

    @property
    @memoised
    def x(self) -> Covariates:
        return self.design.covariates(self.encoded)

    @property
    @memoised
    def ratio_x(self) -> Covariates:
        """What the density ratio sees: `x`, and the offset if it is matched."""
        return self.design.with_matched_offset(self.x, self.encoded)

    @property
    def matched_x(self) -> Covariates:
        """As `ratio_x`, without the variables that weights never look at."""
        if not (hidden := self.design.unmatched):
            return self.ratio_x
        x = self.design.covariates(self.encoded, hidden)
        return self.design.with_matched_offset(x, self.encoded)

    @property
    @memoised
    def offset(self) -> Floats:
        """Zero if the formula has none."""
        offset = self.design.offset
        return offset.total(self.encoded.blocks) if offset else np.zeros(len(self))

    @property
    def without_offset(self) -> "Population":
        """The same rows as the formula `I(y - offset) ~ x` would give them."""
        return _without_offset(self) if self.design.offset else self

    @property
    def response(self) -> Response:
        assert self.known_response is not None
        return self.known_response

    @property
    def places(self) -> Floats:
        """Among the sites or periods. Rows that were made up are at none of them."""
        return np.full(len(self), np.nan) if self.encoded.places is None else self.encoded.places

    @property
    @memoised
    def site_codes(self) -> Ints:
        """Positions among the source's sites or periods, and -1 for any other."""
        assert self.design.sites is not None
        return self.design.sites.codes(self.places)

    def at_places(self, places: Floats) -> "Population":
        return replace(self, encoded=replace(self.encoded, places=places))

    @property
    def weights(self) -> Floats:
        return self.sampling.weights

    def sampled(self, **changes: Any) -> "Population":
        """The same rows with some fields of their sampling design changed."""
        return replace(self, sampling=replace(self.sampling, **changes))

    def weighted(self, weights: Floats) -> "Population":
        return self.sampled(weights=mean_one(weights))

    def bounded(self, bounds: tuple[float, float]) -> "Population":
        return replace(self, known_response=replace(self.response, bounds=bounds))

    def thinned(self, most: int) -> "Population":
        """A subsample varies even if the survey is a census, so it keeps only its clusters."""
        if len(self) <= most:
            return self
        rows, survey = self[self.kept_by_thinning(most)], self.sampling.survey
        return rows.sampled(survey=None) if survey and survey.variance.stages else rows

    def kept_by_thinning(self, most: int) -> Any:
        """Each group keeps an equal part of them, or all of its rows."""
        if self.sampling.groups is None or len(self) <= most:
            return thinned(len(self), most)
        members = self.sampling.members
        each = max(most // len(members), _FEWEST_KEPT)
        return np.sort(np.concatenate([x[thinned(len(x), each)] for x in members]))


@memoised
def _without_offset(rows: Population) -> Population:
    variables, blocks = rows.design.covariate_variables, rows.design.covariate_blocks
    design = replace(rows.design, variables=variables, blocks=blocks, offset=None)
    encoded = replace(
        rows.encoded,
        table={name: x for name, x in rows.encoded.table.items() if name in variables},
        blocks={label: x for label, x in rows.encoded.blocks.items() if label in blocks},
    )
    response = rows.known_response
    remainder = None if response is None else response.plus(-rows.offset)
    return Population(design, encoded, rows.sampling, remainder)
