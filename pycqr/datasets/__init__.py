"""Real data with a source and a target, and simulations whose truth is known."""

from pycqr.datasets.drawing import designs, simulate
from pycqr.datasets.simulation import Design, Simulation

__all__ = ["Design", "Simulation", "designs", "simulate"]
