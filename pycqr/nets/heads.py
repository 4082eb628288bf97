"""Turn a network's outputs into quantiles or log ratios, with their losses and gradients."""

import math

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from pycqr.nets.runtime import tensor
from pycqr.nets.specs import Head, QuantileHead, RatioHead

_LOG_RATIO_BOUND = 30.0


class Quantiles:
    def __init__(self, spec: QuantileHead, members: int, device: str) -> None:
        self.spec = spec
        gaps = len(spec.taus) - 1
        mixing = np.column_stack(
            [np.zeros(gaps), np.full(gaps, spec.shared), spec.own * np.eye(gaps)]
        )
        running = np.tri(gaps + 1, gaps, -1)
        self.mixing = tensor(np.tile(mixing, (members, 1, 1)), device)
        self.summing = tensor(np.tile(running - running[spec.middle], (members, 1, 1)), device)
        self.spacing = tensor(np.diff(ndtri(spec.taus))[:, None], device)
        self.taus = tensor(spec.taus[:, None], device)
        self.offset = 0.5 - self.taus
        self.cells = tensor(
            np.diff((spec.taus[1:] + spec.taus[:-1]) / 2, prepend=0, append=1)[None], device
        )
        self.quartiles = spec.nearest(0.25), spec.nearest(0.75)
        # Times the gaps: the interquartile range of a normal law with each quantile's local slope.
        beside = np.eye(gaps + 1, gaps) + np.eye(gaps + 1, gaps, -1)
        runs = np.maximum(beside @ np.diff(ndtri(spec.taus)), 1e-12)[:, None]
        self.local = tensor(np.tile(2 * ndtri(0.75) * beside / runs, (members, 1, 1)), device)

    def values(self, outputs: Tensor) -> Tensor:
        return self._forward(outputs)[0]

    def _forward(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The quantiles, their gaps, and the slope of each gap in its argument."""
        argument = torch.bmm(self.mixing, outputs)
        if self.spec.link == "exp":
            # The upper bound keeps the spread finite far from the data.
            gaps = slope = argument.clamp_(-14, 3).exp_().mul_(self.spacing)
        else:
            gaps, slope = torch.nn.functional.softplus(argument), argument.sigmoid()
        return torch.baddbmm(outputs[:, :1], self.summing, gaps), gaps, slope

    def losses(self, values: Tensor, y: Tensor) -> Tensor:
        residuals = y - values
        return (residuals * self.taus - residuals.clamp(max=0)).mean(1)

    def gradient(
        self, outputs: Tensor, y: Tensor, censoring: tuple[int, Tensor] | None = None
    ) -> Tensor:
        """Of the loss summed over rows and levels. `censoring` is its side and the events."""
        spec = self.spec
        quantiles, gaps, slope = self._forward(outputs)
        errors = quantiles - y
        if spec.smoothing:
            low, high = self.quartiles
            spread = (quantiles[:, high : high + 1] - quantiles[:, low : low + 1]).add_(1e-6)
            # Inside a narrow mode the quartiles say nothing of how close the quantiles lie.
            width = torch.minimum(spread, torch.bmm(self.local, gaps).add_(1e-6))
            side = errors.div_(width.mul_(2 * spec.smoothing)).clamp_(-0.5, 0.5).add_(self.offset)
            if censoring:
                side = side.where(censoring[1], self._redistributed(side + self.taus, censoring[0]))
            # Quiet rows say more about the quantile than noisy ones, as in efficient estimators.
            precision = spread.add_(spread.mean(2, True), alpha=0.1).pow_(-spec.balance)
            d_quantiles = side.mul_(precision.div_(precision.mean(2, True)))
        else:
            d_quantiles = torch.add(self.offset, errors.sign_(), alpha=0.5)
        d_outputs = torch.bmm(self.mixing.mT, torch.bmm(self.summing.mT, d_quantiles).mul_(slope))
        d_outputs[:, :1] = d_quantiles.sum(1, True)
        return d_outputs

    def _redistributed(self, is_above: Tensor, side: int) -> Tensor:
        """P(Y < q) - tau for a censored row, whose mass lies past it as its own curve has it.

        `is_above` says which quantiles are above the row (Portnoy, 2003; Pearce et al., 2022).
        """
        level = (1 - torch.matmul(self.cells, is_above)).clamp_(0.002, 0.998)
        if side > 0:
            return ((self.taus - level).clamp_(min=0) / (1 - level)).sub_(self.taus)
        return (self.taus / level).clamp_(max=1).sub_(self.taus)


class LogRatios:
    """Batches hold equally many source and target rows, so the odds are the density ratio."""

    def __init__(self, spec: RatioHead) -> None:
        self.spec = spec

    def values(self, outputs: Tensor) -> Tensor:
        logs = outputs if self.spec.link == "exp" else (outputs + 1).clamp_(min=1e-12).log_()
        return logs.clamp(-_LOG_RATIO_BOUND, _LOG_RATIO_BOUND)

    def losses(self, values: Tensor, is_target: Tensor) -> Tensor:
        if self.spec.loss == "logistic":
            return (torch.nn.functional.softplus(values) - is_target * values)[:, 0]
        ratio = values.exp().clamp_(max=self.spec.cap)
        return torch.lerp(ratio.square() / 2, -ratio, is_target)[:, 0]

    def gradient(self, outputs: Tensor, is_target: Tensor) -> Tensor:
        if self.spec.loss == "logistic":
            return outputs.sigmoid().sub_(is_target)
        if self.spec.link == "identity":  # the paper's equation 10, which is flat above the cap
            ratio = outputs + 1
            return (ratio * (1 - is_target) - is_target) * (ratio < self.spec.cap)
        ratio = outputs.clamp(max=math.log(self.spec.cap) + 1).exp_()
        pull = ratio.clamp(max=self.spec.cap) * (1 - is_target)
        return (pull - is_target * (ratio < self.spec.cap)) * ratio


def make_head(spec: Head, members: int, device: str) -> Quantiles | LogRatios:
    return Quantiles(spec, members, device) if isinstance(spec, QuantileHead) else LogRatios(spec)
