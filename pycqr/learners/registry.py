"""The learner behind each `method`."""

from pycqr.learners.linear import LinearLearner
from pycqr.learners.network import NetworkLearner
from pycqr.learners.paper import PaperLearner
from pycqr.learners.protocol import Learner

LEARNERS: dict[str, Learner] = {
    "net": NetworkLearner(),
    "paper": PaperLearner(),
    "linear": LinearLearner(),
}
