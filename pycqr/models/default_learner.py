"""The default learner: a stack of cross-fitted fits that holds the whole quantile function."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from pycqr.common.arrays import Ints
from pycqr.common.fields import added, maybe, one_of, record
from pycqr.common.memo import Memoising, memoised
from pycqr.common.progress import Progress
from pycqr.design.population import Population
from pycqr.errors import InputError
from pycqr.inference.jackknife import Jackknife
from pycqr.models.blend_form import BLEND_FORM, NEIGHBOURS_FORM
from pycqr.models.focus import focus
from pycqr.models.general import fit_general, held_out_members
from pycqr.models.learner import LOG_FORM, Learner, Model, Training, TrainingLog
from pycqr.models.linear_learner import with_terms
from pycqr.models.lines import MOST_COLUMNS
from pycqr.models.neighbour_choice import learn_neighbours
from pycqr.models.neighbours import Neighbours
from pycqr.models.pool import Pool
from pycqr.models.stacking import Blend, Members
from pycqr.response.curves import Curves


@dataclass(frozen=True, eq=False)
class NetworkModel(Memoising, Model):
    blend: Blend
    log: TrainingLog
    training: Training | None = None
    neighbours: Neighbours | None = None

    def curves(self, rows: Population) -> Curves:
        return self._corrected(rows, self.blend.curves(rows))

    def jackknife(self, rows: Population) -> Jackknife:
        smooth = self.blend.jackknife(rows)
        if not self.neighbours:
            return smooth
        return smooth.around(*self.neighbours.corrected(self._pool(), rows, smooth.curves))

    def member_curves(self, rows: Population) -> Curves:
        turns = np.arange(len(rows))
        curves = self.blend.curves(rows, Members(turns, turns, 0))
        return self._corrected(rows, curves, turns % self.blend.general[0].fit.members)

    @memoised
    def held_out(self) -> Curves:
        training = self.require_training()
        rows, members = training.held_rows, held_out_members(training, bool(self.blend.region))
        if not self.neighbours:
            return self.blend.curves(training.source[rows], members[rows])
        smooth = self.without_neighbours().held_out()
        return self._corrected(training.source[rows], smooth, training.folds[rows], True)

    def disagreement(self, rows: Population) -> float:
        """With neighbours none: the gain from all the rows is in the kriged deviation already."""
        return 0.0 if self.neighbours else super().disagreement(rows)

    @property
    def neighbour_gain(self) -> float:
        return self.neighbours.gain if self.neighbours else 0.0

    def without_neighbours(self) -> Model:
        return self._smooth() if self.neighbours else self

    def admitting(self, least: float, most: float) -> "NetworkModel":
        mapping = self.blend.mapping.admitting(least, most)
        return replace(self, blend=replace(self.blend, mapping=mapping))

    def unweighted(self) -> Model | None:
        if not self.blend.region:
            return super().unweighted()
        blend, training = replace(self.blend, focused=(), region=None), self.require_training()
        return replace(
            self, blend=blend, neighbours=self.neighbours and learn_neighbours(blend, training)
        )

    def _corrected(
        self, rows: Population, curves: Curves, folds: Ints | None = None, is_source: bool = False
    ) -> Curves:
        if not self.neighbours:
            return curves
        return self.neighbours.corrected(self._pool(), rows, curves, folds, is_source)[0]

    @memoised
    def _smooth(self) -> "NetworkModel":
        return replace(self, neighbours=None)

    @memoised
    def _pool(self) -> Pool:
        assert self.neighbours is not None
        positions, scaling = self.neighbours.positions, self.neighbours.scaling
        return Pool(self.blend, self.require_training(), positions, scaling)


NETWORK_FORM = record(
    NetworkModel, blend=BLEND_FORM, log=LOG_FORM, neighbours=added(maybe(NEIGHBOURS_FORM))
)


class NetworkLearner(Learner):
    description = "stack of networks and lines"
    model_form = one_of(network=(NetworkModel, NETWORK_FORM))
    noun = "the network"
    can_forget = chooses_temper = True

    def fit(self, training: Training) -> NetworkModel:
        with Progress(training.settings.progress, "Quantiles") as progress:
            return _for_target(*fit_general(training, progress), training, progress)

    def refit(self, earlier: Model, training: Training) -> Model:
        assert isinstance(earlier, NetworkModel)
        temper, blend = training.settings.temper, earlier.blend
        if (earlier.log.temper and not blend.region) or temper not in (0, "auto"):
            return self.fit(training)
        runs = tuple(x for x in earlier.log.histories if x.name not in ("tuned", "local"))
        log = TrainingLog(
            0.0, runs, earlier.log.unsettled, {x.name: x.share for x in blend.general}
        )
        with Progress(training.settings.progress, "Quantiles") as progress:
            return _for_target(replace(blend, focused=(), region=None), log, training, progress)

    def prepare(self, source: Population) -> Population:
        """With the linear model's columns, unless they are too many for it to be in the stack."""
        blocks = source.design.blocks.values()
        if sum(max(len(x.fill), len(x.column.levels)) for x in blocks) < MOST_COLUMNS:
            with suppress(InputError):
                if len(with_terms(source).design.column_names) <= MOST_COLUMNS:
                    return with_terms(source)
        return source


def _for_target(
    blend: Blend, log: TrainingLog, training: Training, progress: Progress
) -> NetworkModel:
    """The stages that follow the general fit, which both depend on the target."""
    if training.settings.temper == "auto":
        blend, log = focus(training, blend, log, progress)
    # A censored row's residual is a draw, which says nothing of its neighbours.
    may_keep_rows = training.settings.control.neighbours and not training.source.response.censoring
    return NetworkModel(
        blend, log, training, learn_neighbours(blend, training) if may_keep_rows else None
    )
