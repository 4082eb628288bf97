"""The default learner: a stack of cross-fitted fits that holds the whole quantile function."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from pycqr.common.fields import one_of, record
from pycqr.common.memo import Memoising, memoised
from pycqr.common.progress import Progress
from pycqr.design.population import Population
from pycqr.errors import InputError
from pycqr.inference.jackknife import Jackknife
from pycqr.models.blend_form import BLEND_FORM
from pycqr.models.focus import focus
from pycqr.models.general import fit_general, held_out_members
from pycqr.models.learner import LOG_FORM, Learner, Model, Training, TrainingLog
from pycqr.models.linear_learner import with_terms
from pycqr.models.lines import MOST_COLUMNS
from pycqr.models.stacking import Blend, Members
from pycqr.response.curves import Curves


@dataclass(frozen=True, eq=False)
class NetworkModel(Memoising, Model):
    blend: Blend
    log: TrainingLog
    training: Training | None = None

    def curves(self, rows: Population) -> Curves:
        return self.blend.curves(rows)

    def jackknife(self, rows: Population) -> Jackknife:
        return self.blend.jackknife(rows)

    def member_curves(self, rows: Population) -> Curves:
        turns = np.arange(len(rows))
        return self.blend.curves(rows, Members(turns, turns, 0))

    @memoised
    def held_out(self) -> Curves:
        training = self.require_training()
        rows, members = training.held_rows, held_out_members(training, bool(self.blend.region))
        return self.blend.curves(training.source[rows], members[rows])

    def admitting(self, least: float, most: float) -> "NetworkModel":
        mapping = self.blend.mapping.admitting(least, most)
        return replace(self, blend=replace(self.blend, mapping=mapping))

    def unweighted(self) -> Model | None:
        if self.blend.region:
            return replace(self, blend=replace(self.blend, focused=(), region=None))
        return super().unweighted()


NETWORK_FORM = record(NetworkModel, blend=BLEND_FORM, log=LOG_FORM)


class NetworkLearner(Learner):
    description = "stack of networks and lines"
    model_form = one_of(network=(NetworkModel, NETWORK_FORM))
    noun = "the network"
    can_forget = chooses_temper = True

    def fit(self, training: Training) -> NetworkModel:
        with Progress(training.settings.progress, "Quantiles") as progress:
            blend, log = fit_general(training, progress)
            if training.settings.temper == "auto":
                blend, log = focus(training, blend, log, progress)
        return NetworkModel(blend, log, training)

    def refit(self, earlier: Model, training: Training) -> Model:
        assert isinstance(earlier, NetworkModel)
        temper, blend = training.settings.temper, earlier.blend
        if (earlier.log.temper and not blend.region) or temper not in (0, "auto"):
            return self.fit(training)
        blend, shares = (
            replace(blend, focused=(), region=None),
            {x.name: x.share for x in blend.general},
        )
        runs = tuple(x for x in earlier.log.histories if x.name not in ("tuned", "local"))
        log = TrainingLog(0.0, runs, earlier.log.unsettled, shares)
        if temper == "auto":
            with Progress(training.settings.progress, "Quantiles") as progress:
                blend, log = focus(training, blend, log, progress)
        return NetworkModel(blend, log, training)

    def prepare(self, source: Population) -> Population:
        """With the linear model's columns, unless they are too many for it to be in the stack."""
        blocks = source.design.blocks.values()
        if sum(max(len(x.fill), len(x.column.levels)) for x in blocks) < MOST_COLUMNS:
            with suppress(InputError):
                if len(with_terms(source).design.column_names) <= MOST_COLUMNS:
                    return with_terms(source)
        return source
