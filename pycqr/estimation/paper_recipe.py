"""Stage 2 as Feng et al. (2024) publish it, with their code's settings where the text is silent."""

import numpy as np

from pycqr.arrays import Floats
from pycqr.estimation.curves import with_grid
from pycqr.estimation.folds import assign_folds
from pycqr.estimation.quantile_net import NetFit
from pycqr.estimation.sample import Sample
from pycqr.estimation.settings import Settings
from pycqr.estimation.trainer import Trainer
from pycqr.estimation.weights import tempered
from pycqr.nets.specs import QuantileHead, Schedule
from pycqr.progress import Progress

_EPOCHS = 100


def fit_paper(
    sample: Sample,
    ratio: Floats | None,
    mass: float,
    settings: Settings,
    progress: Progress,
    cross_fit: bool,
) -> NetFit:
    """One network at the requested levels, with a tenth of the rows held out.

    The paper does not scale truncated weights back up, and SGD's steps follow their size, so
    their mean is `mass`. With `cross_fit` the network is trained on each fold and over the whole
    grid, for inference.
    """
    rows, control = len(sample.y), settings.control
    levels, folds, members = with_grid(settings.levels), sample.folds, int(sample.folds.max()) + 1
    if not cross_fit:
        levels, members = settings.levels, 1
        folds = assign_folds(rows, 10, sample.source.clusters, settings.rng("paper"))
    assert settings.temper != "auto"
    weights = tempered(ratio, settings.temper, sample.source.weights)
    head = QuantileHead(levels, shared=0.0, own=1.0, link="softplus", smoothing=0.0)
    trainer = Trainer(sample, settings, head, folds, members, weights, progress)
    batch = control.batch_size or int(np.clip(round(rows / 100), 20, 100))
    steps = control.steps or _EPOCHS * int(np.ceil(np.sum(folds != 0) / batch))
    rate = control.learning_rate or 0.1
    schedule = Schedule(steps, "sgd", rate, shape="plateau", checks=_EPOCHS, patience=_EPOCHS)
    stack = trainer.start(16, 3, 1.0, activation="relu", gated=False)
    run = trainer.run("paper", stack, schedule, batch, row_weights=weights * mass**settings.temper)
    return trainer.result([run], np.ones(1), 1.0, settings.temper, run)
