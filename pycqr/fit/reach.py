"""How far the source's follow-up lets a row's quantiles go."""

from dataclasses import dataclass

from pycqr.common.fields import INTEGER, array, maybe, record
from pycqr.design.population import Population
from pycqr.fit.keeping import kept
from pycqr.fit.state import Fit
from pycqr.inference.redistribution import Losing
from pycqr.models.blend_form import FEATURES_FORM
from pycqr.models.follow_up import Risks, censoring_risks, follow_up
from pycqr.response.censoring import Reach


@dataclass(frozen=True)
class Following:
    side: int
    risks: Risks
    losing: Losing


_FORM = record(
    Following,
    side=INTEGER,
    risks=record(Risks, features=maybe(FEATURES_FORM), coefficients=array("f")),
    losing=record(Losing, risks=array("f"), times=array("f")),
)


@kept("following", _FORM)
def following(fit: Fit) -> Following | None:
    if not fit.source.response.censoring:
        return None
    followed = follow_up(fit.source)
    return Following(followed.side, censoring_risks(fit.source), followed.losing())


def reach_of(fit: Fit, rows: Population) -> Reach | None:
    """Up to where rows like each are lost to follow-up."""
    if not (fit.counts["source"].censored and (known := following(fit))):
        return None
    return Reach(known.side, known.side * known.losing.at(known.risks.at(rows)))
