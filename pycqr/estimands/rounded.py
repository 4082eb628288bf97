"""A fit to a counted or rounded response, seen as a fit to that response jittered."""

from dataclasses import dataclass, replace

from pycqr.common.memo import Memoising, memoised
from pycqr.design.population import Population
from pycqr.estimands.fit import Fit
from pycqr.estimands.stored import Stored
from pycqr.inference.curves import Curves
from pycqr.inference.jackknife import Jackknife
from pycqr.inference.jitter import Cells
from pycqr.learners.protocol import Model, Training, TrainingLog


@memoised
def cells(fit: Fit) -> Cells | None:
    return Cells.learn(fit.source.y)


@memoised
def jittered(fit: Fit) -> Fit:
    """The fit itself if its response is not rounded."""
    if not (found := cells(fit)):
        return fit
    source = replace(fit.source, responses=found.jittered(fit.source.y, fit.settings.rng("jitter")))
    samples = replace(fit.samples, source=replace(fit.samples.source, population=source))
    twin = replace(fit, kept_samples=samples, stored=Stored())
    if len(fit.model.held_out().mapping.masses):  # it was trained with each mass spread out
        return replace(twin, trained=Smoothed(fit.model, found, fit.model.log, twin.training))
    return twin.train()


def jittered_with(fit: Fit, population: Population) -> tuple[Fit, Population]:
    """The jittered fit, and this population as that fit knows it."""
    twin = jittered(fit)
    return twin, twin.population if population is fit.population else population


@dataclass(frozen=True, eq=False)
class Smoothed(Memoising, Model):
    model: Model
    cells: Cells
    log: TrainingLog
    training: Training | None

    def curves(self, rows: Population) -> Curves:
        return self._smoothed(self.model.curves(rows))

    def jackknife(self, rows: Population) -> Jackknife:
        found = self.model.jackknife(rows)
        return replace(found, curves=self._smoothed(found.curves))

    def held_out(self) -> Curves:
        return self._smoothed(self.model.held_out())

    def _smoothed(self, curves: Curves) -> Curves:
        return replace(curves, mapping=self.cells.smoothed(curves.mapping))
