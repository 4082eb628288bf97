"""The learner behind each `method`."""

from pycqr.models.default_learner import NetworkLearner
from pycqr.models.learner import Learner
from pycqr.models.linear_learner import LinearLearner
from pycqr.models.paper_learner import PaperLearner

LEARNERS: dict[str, Learner] = {
    "net": NetworkLearner(),
    "paper": PaperLearner(),
    "linear": LinearLearner(),
}
