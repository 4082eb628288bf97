"""Real data with a source and a target, and simulations whose truth is known."""

from pycqr.datasets.drawing import designs, simulate
from pycqr.datasets.real import Dataset, load, names
from pycqr.datasets.simulation import Design, Simulation

__all__ = ["Dataset", "Design", "Simulation", "designs", "load", "names", "simulate"]
