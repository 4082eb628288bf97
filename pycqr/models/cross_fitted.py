"""All that follows from a model's members, each of which was trained without one fold."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from pycqr.common.arrays import Ints
from pycqr.design.population import Population
from pycqr.inference.jackknife import POOLED_TAUS, Jackknife
from pycqr.models.learner import Model
from pycqr.response.curves import Curves


class CrossFittedModel(Model):
    """A subclass gives `members` and `without_fold`, with the fields `log` and `training`."""

    @property
    def members(self) -> int:
        raise NotImplementedError

    def without_fold(self, rows: Population, folds: Ints) -> Curves:
        """Each row's curve from the member that left out the fold that is named for it."""
        raise NotImplementedError

    def curves(self, rows: Population) -> Curves:
        return self.jackknife(rows).curves

    def held_out(self) -> Curves:
        training = self.require_training()
        rows = training.held_rows
        return self.without_fold(training.source[rows], training.folds[rows])

    def member_curves(self, rows: Population) -> Curves:
        return self.without_fold(rows, np.arange(len(rows)) % self.members)

    def jackknife(self, rows: Population) -> Jackknife:
        """The grouped jackknife (Tukey, 1958): K - 1 times the members' variance about their mean.

        The curves must have the taus of `GRID`.
        """
        each = [self.without_fold(rows, np.full(len(rows), k)) for k in range(self.members)]
        mean = replace(each[0], latent=np.mean([x.latent for x in each], axis=0))
        scores = ndtri(POOLED_TAUS)[None]
        deviations = np.stack([x.latent_at(scores) - mean.latent_at(scores) for x in each], axis=1)
        none = np.zeros((len(rows), len(POOLED_TAUS)))
        return Jackknife(mean, deviations * np.sqrt(self.members - 1), none, self.members, none)
