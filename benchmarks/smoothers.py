"""Two linear smoothers as peers: ridge regression and a Gaussian process.

Each takes the shape of the distribution from its exact leave-one-out residuals.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from scipy import linalg, sparse

from benchmarks.problems import LEVELS, Array

_PENALTIES = np.logspace(-8, 5, 53)
# The kernel is learned on a sample of the rows, and then all of them are conditioned on.
_KERNEL_ROWS, _KERNEL_STEPS, _KERNEL_RATE = 800, 150, 0.1
_LEAST_NOISE = 1e-6  # of the response's variance
_LENGTH_SPREAD = 1.0  # of a normal prior on the log lengths, which few rows would overfit


def ridge_quantiles(x: Array, y: Array, test: Array) -> Array:
    """x'b + the quantiles of e_i / (1 - h_ii), where b = argmin |y - a - Xb|² + k |b|².

    The penalty k has the least leave-one-out squared error. A positive response is also tried in
    logs, and the scale with the least leave-one-out pinball loss is kept.
    """
    rows, means = sparse.csr_array(x), x.mean(axis=0)  # one-hot columns are mostly zeros
    gram = (rows.T @ rows).toarray() - len(x) * np.outer(means, means)
    spectrum, axes = linalg.eigh(gram, driver="evd")
    rotated = rows @ axes - means @ axes
    inverses = 1 / (spectrum.clip(min=0)[:, None] + _PENALTIES)
    leverages = 1 / len(x) + np.square(rotated) @ inverses

    def fitted(z: Array, undo: Callable[[Array], Array]) -> tuple[float, Array]:
        slopes = (rotated.T @ (z - z.mean()))[:, None] * inverses
        residuals = ((z - z.mean())[:, None] - rotated @ slopes) / (1 - leverages).clip(min=1e-12)
        best = np.square(residuals).mean(axis=0).argmin()
        shape = np.quantile(residuals[:, best], LEVELS)
        misses = y[:, None] - undo((z - residuals[:, best])[:, None] + shape)
        centre = z.mean() + (test - means) @ (axes @ slopes[:, best])
        return float(np.mean(misses * (LEVELS - (misses < 0) * 1.0))), undo(centre[:, None] + shape)

    fits = [fitted(y, np.asarray), *([fitted(np.log(y), np.exp)] if y.min() > 0 else [])]
    return min(fits, key=lambda fit: fit[0])[1]


def process_quantiles(
    x: Array, y: Array, test: Array, variables: Sequence[int], seed: int
) -> Array:
    """m(x) + s(x) times the quantiles of the standardised leave-one-out residuals.

    m and s are the predictive mean and deviation under a sum of a Matérn 5/2 and an exponential
    kernel, with noise. `variables` says which variable, and so which length, each column has.
    """
    inputs, new, z = (torch.tensor(a) for a in (x, test, (y - y.mean()) / y.std()))
    sample = np.random.default_rng(seed).permutation(len(x))[:_KERNEL_ROWS]
    kernel = _Kernel(variables)
    kernel.learn(inputs[sample], z[sample])
    with torch.no_grad():
        precision = torch.cholesky_inverse(torch.linalg.cholesky(kernel.noisy(inputs)))
        loadings, between = precision @ z, kernel.between(new, inputs)
        explained = ((between @ precision) * between).sum(dim=1)
        deviation = (kernel.variances.sum() - explained).clamp(min=_LEAST_NOISE).sqrt()
        shape = np.quantile((loadings / precision.diagonal().sqrt()).numpy(), LEVELS)
        quantiles = (between @ loadings).numpy()[:, None] + deviation.numpy()[:, None] * shape
    return np.asarray(y.mean() + y.std() * quantiles)


class _Kernel:
    def __init__(self, variables: Sequence[int]) -> None:
        self.variables, count = list(variables), max(variables) + 1
        self.log_lengths = torch.full((count,), np.log(count) / 2, dtype=torch.float64)
        self.log_variances = torch.tensor([1.0, 0.1, 0.1], dtype=torch.float64).log()

    @property
    def variances(self) -> torch.Tensor:
        """Of the Matérn part, the exponential part and the noise."""
        return self.log_variances.exp() + _LEAST_NOISE

    def between(self, rows: torch.Tensor, others: torch.Tensor) -> torch.Tensor:
        lengths = self.log_lengths.exp()[self.variables]
        a, b = rows / lengths, others / lengths
        squares = a.square().sum(dim=1)[:, None] + b.square().sum(dim=1) - 2 * a @ b.T
        distance = squares.clamp(min=1e-12).sqrt()
        scaled = 5**0.5 * distance
        matern = (1 + scaled + scaled.square() / 3) * (-scaled).exp()
        return self.variances[0] * matern + self.variances[1] * (-distance).exp()

    def noisy(self, rows: torch.Tensor) -> torch.Tensor:
        return self.between(rows, rows) + self.variances[2] * torch.eye(len(rows))

    def learn(self, rows: torch.Tensor, z: torch.Tensor) -> None:
        """Adam on the marginal likelihood, whose gradient in K is (K⁻¹ - aa') / 2 for a = K⁻¹z."""
        parameters = [self.log_lengths.requires_grad_(), self.log_variances.requires_grad_()]
        optimiser = torch.optim.Adam(parameters, lr=_KERNEL_RATE)
        for _ in range(_KERNEL_STEPS):
            optimiser.zero_grad()
            covariance = self.noisy(rows)
            precision = torch.cholesky_inverse(torch.linalg.cholesky(covariance.detach()))
            loadings = precision @ z
            torch.autograd.backward(covariance, precision - torch.outer(loadings, loadings))
            spread = self.log_lengths - self.log_lengths.mean()
            torch.autograd.backward(spread.square().sum() / _LENGTH_SPREAD**2)
            optimiser.step()
