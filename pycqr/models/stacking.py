"""Blend fits by convex shares, chosen on held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import ndtri

from pycqr.common.arrays import Flags, Floats, Ints, Taus
from pycqr.design.population import Population
from pycqr.inference.jackknife import POOLED_TAUS, Jackknife
from pycqr.inference.regional import Correction
from pycqr.models.closed_form import ClosedForm
from pycqr.models.ensemble import Ensemble
from pycqr.models.foreign import Foreign
from pycqr.models.lines import Lines
from pycqr.response.curves import Curves
from pycqr.response.latent_scale import IDENTITY, ResponseMap
from pycqr.shift.classifier import RatioModel

_STEPS = 6  # shares are tried in multiples of one over this
_RESAMPLES = 64  # over which shares are averaged; the paper's designs need it
_LEAST_SHARE = 0.04  # a fit with less is not worth its time in prediction
_HANDOVER = 0.75  # of the way from the median response to the last, on the latent scale
_FAINTEST = 1e-3  # of a region; beyond it the focused fits are not evaluated
_JUDGED_TAUS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


Stacked = Ensemble | Lines | ClosedForm | Foreign


@dataclass(frozen=True)
class Part:
    name: str
    fit: Stacked
    share: float


@dataclass(frozen=True)
class Region:
    """Where the target lies: 1 where the ratio is over a threshold, and falling with it below."""

    ratio: RatioModel
    log_threshold: float

    def weight(self, logs: Floats) -> Floats:
        return np.exp(np.minimum(logs - self.log_threshold, 0))


@dataclass(frozen=True)
class Blend:
    """General fits, whose shares add up to 1, and focused ones that take over in a region."""

    mapping: ResponseMap
    taus: Floats
    general: tuple[Part, ...]
    # A line among them that fits as well as the networks. It takes over where it predicts the
    # source's extreme responses, since it can carry a trend on past them and they cannot.
    anchor: str | None = None
    focused: tuple[Part, ...] = ()
    region: Region | None = None
    correction: Correction | None = None  # of the general fits, where held-out rows call for one

    def curves(self, rows: Population, members: "Members | None" = None) -> Curves:
        latent, _ = self._blended(rows, members, self.latent_of)
        # Rounding can undo the order of quantiles that nearly coincide.
        return Curves(ndtri(self.taus), np.sort(latent), self.mapping)

    def jackknife(self, rows: Population) -> Jackknife:
        """Each member left one fold out, so together they are a grouped jackknife."""
        size, columns = len(self.taus), np.searchsorted(self.taus, POOLED_TAUS).tolist()
        counts = [part.fit.members for part in self.general + self.focused]

        def with_deviations(fit: Stacked, rows: Population, _: object) -> Floats:
            latent = self.mapping.recast(fit.latent_with_members(rows, columns), fit.mapping)
            latent[:, size:] -= np.tile(latent[:, columns], fit.members)
            latent[:, size:] *= (fit.members - 1) ** 0.5
            if fit.members == max(counts):
                return latent
            repeated = np.arange(max(counts) * len(columns)) % (fit.members * len(columns))
            return latent[:, np.r_[:size, size + repeated]]

        values, parts = self._blended(rows, None, with_deviations)
        middles = np.array([x[:, columns] for x in parts])
        shares = np.array([part.share for part in self.general], dtype=middles.dtype)
        of_networks = shares * [isinstance(part.fit, Ensemble) for part in self.general]
        return Jackknife(
            Curves(ndtri(self.taus), np.sort(values[:, :size]), self.mapping),
            values[:, size:].reshape(len(rows), max(counts), len(columns)),
            _variance_between(middles, shares),
            min(counts),
            _variance_between(middles, of_networks),
        )

    def _blended(
        self, rows: Population, members: "Members | None", latent_of: Callable[..., Floats]
    ) -> tuple[Floats, list[Floats]]:
        """The blend of whatever `latent_of` gives for each fit, and the general fits' own."""
        parts = {part.name: latent_of(part.fit, rows, members) for part in self.general}
        latent = np.asarray(sum(part.share * parts[part.name] for part in self.general))
        if self.anchor:
            line = parts[self.anchor]
            handed = ((self.extremity(line) - _HANDOVER) / (1 - _HANDOVER)).clip(0, 1)
            past = np.flatnonzero(handed)
            latent[past] += handed[past, None] * (line[past] - latent[past])
        if self.correction:
            size = len(self.taus)
            curves = Curves(ndtri(self.taus), np.sort(latent[:, :size]), self.mapping)
            folds = members.folds if members else None
            latent[:, :size] = self.correction.corrected(curves, rows.x, folds)
        if self.region:
            logs = members.logs if members else None
            inside = self.region.weight(
                self.region.ratio.log_ratio(rows.x) if logs is None else logs
            )
            near = np.flatnonzero(inside > _FAINTEST)
            within, named = rows[near], members and members[near]
            pull = sum(
                part.share * (latent_of(part.fit, within, named) - latent[near])
                for part in self.focused
            )
            latent[near] += (inside[near, None] - _FAINTEST) / (1 - _FAINTEST) * pull
        return latent, list(parts.values())

    def extremity(self, latent: Floats) -> Floats:
        """How far each row's median lies from the source's median response towards its last."""
        middle = latent[:, np.abs(self.taus - 0.5).argmin()]
        ends = self.mapping.recast(np.array(self.mapping.span), IDENTITY)
        with np.errstate(all="ignore"):
            return np.nan_to_num(middle / np.where(middle < 0, *ends))

    def latent_of(self, fit: Stacked, rows: Population, members: "Members | None" = None) -> Floats:
        named = members.among(fit.members) if members else None
        return self.mapping.recast(fit.latent(rows, named), fit.mapping)


@dataclass(frozen=True)
class Members:
    """The member that answers for each row: its fold, of whichever set a fit was trained on."""

    folds: Ints
    fine_folds: Ints
    count: int  # of `folds`
    logs: Floats | None = None  # each row's held-out log ratio

    def among(self, members: int) -> Ints:
        return (self.folds if members == self.count else self.fine_folds) % members

    def __getitem__(self, rows: Ints | slice) -> "Members":
        logs = None if self.logs is None else self.logs[rows]
        return Members(self.folds[rows], self.fine_folds[rows], self.count, logs)


class Judge:
    """Held-out rows, with the weights that they count by, and the loss on the response's scale."""

    def __init__(self, rows: Population, mapping: ResponseMap, taus: Floats, fitted: Taus) -> None:
        # A choice must serve new rows, so it takes no credit for strata or a finite population.
        self.rows, self.mapping = rows.sampled(survey=None), mapping
        # The fitted taus count too, unless they are a whole grid.
        judged = np.union1d(_JUDGED_TAUS, fitted if len(fitted) <= 5 else [])
        self.columns, self.taus = np.searchsorted(taus, judged), judged

    def losses(self, latent: Floats) -> Floats:
        """Of each row. `latent` has the judged columns only."""
        return self.rows.response.losses(self.mapping.response(latent), self.taus).mean(axis=1)

    def loss(self, latent: Floats, counted: Flags | bool = True) -> float:
        return float(self.rows.weights * counted @ self.losses(latent[:, self.columns]))

    def shares(self, candidates: list[Floats], rng: np.random.Generator) -> Floats:
        """The mean of the best shares over resamples of the rows, which few rows can still fix."""
        stacked = np.stack([x[:, self.columns] for x in candidates], axis=2)
        tried = _simplex(len(candidates))
        if len(self.mapping.masses):
            losses = np.column_stack([self.losses(stacked @ shares) for shares in tried])
        else:  # the map is nearly straight between fits that compete, so it is applied only once
            residuals = np.array(
                [
                    self.rows.response.residuals(self.mapping.response(x))
                    for x in np.moveaxis(stacked, 2, 0)
                ]
            )
            mixed = (np.tensordot(shares, residuals, 1) for shares in tried)
            losses = np.column_stack(
                [x @ self.taus - np.minimum(x, 0) @ np.ones(len(self.taus)) for x in mixed]
            ) / len(self.taus)
        losses = (losses - losses[:, :1]) * self.rows.weights[:, None]
        totals = self.rows.sampling.totals(np.nan_to_num(losses, nan=np.inf))
        # Twice a bootstrap's variance, which draws the shares towards even ones.
        multipliers = rng.gamma(0.5, size=(_RESAMPLES, len(totals)))
        resampled = multipliers @ totals
        # Equal candidates tie, and rounding must not choose between them.
        resampled += 1e-6 * np.abs(np.median(resampled, axis=1))[:, None] * np.arange(len(tried))
        shares = tried[resampled.argmin(axis=1)].mean(axis=0)
        shares[shares < _LEAST_SHARE] = 0
        return shares / shares.sum()

    def spreads(self, latent: Floats) -> Floats:
        """Of each row's curve, in the response's units, and never far below the usual one."""
        spreads = np.ptp(self.mapping.response(latent[:, self.columns]), axis=1)
        return spreads + 0.1 * np.median(spreads) + 0.01 * spreads.mean() + 1e-300

    def gain(
        self, before: Floats, after: Floats, units: Floats | float = 1.0
    ) -> tuple[float, float]:
        """The share of the loss that `after` saves, and its standard error."""
        old, new = (self.losses(x[:, self.columns]) / units for x in (before, after))
        means, errors = self.rows.sampling.mean_and_error(np.column_stack([old, old - new]))
        return (float(means[1] / means[0]), float(errors[1] / means[0])) if means[0] else (0.0, 0.0)


def _variance_between(fits: Floats, shares: Floats) -> Floats:
    """Times the total of their shares."""
    centre = np.tensordot(shares, fits, 1) / (shares.sum() or 1)
    return np.tensordot(shares, np.square(fits - centre), 1)


def _simplex(parts: int) -> Floats:
    """Every way to share the steps out, by the places of the dividers between the parts."""
    dividers = np.array(list(combinations(range(_STEPS + parts - 1), parts - 1)), dtype=float)
    return (np.diff(dividers, prepend=-1, append=_STEPS + parts - 1, axis=1) - 1)[::-1] / _STEPS
