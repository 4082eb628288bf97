"""The families of networks, and their size and training for a sample of some size."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pycqr.common.settings import Control
from pycqr.nets.specs import Schedule

_MOST_TOGETHER = 200_000  # rows


@dataclass(frozen=True)
class Family:
    """Networks that suit one kind of truth."""

    name: str
    options: dict[str, Any]
    gain: float
    hidden_rate: float  # as a multiple of Adam's


# Learned steps follow jumps and level off beyond the data. Learned waves with a linear path
# follow smooth trends and carry them on.
STEPS = Family("steps", {"basis": "steps"}, gain=0.6, hidden_rate=1.5)
WAVES = Family("waves", {"basis": "waves", "skip": True}, gain=0.3, hidden_rate=1.0)


@dataclass(frozen=True)
class Plan:
    width: int
    depth: int
    basis_sizes: dict[str, int]  # by family, for each input
    steps: int
    batch: int
    long_steps: int  # for the better family, if it is still gaining
    long_batch: int
    rate: float
    weight_decay: float
    tolerance: float  # the share of the held-out loss below which a gain is not worth more steps
    apart: bool = False  # whether each member of the longer run trains on its own

    @classmethod
    def choose(cls, rows: int, inputs: float, control: Control) -> "Plan":
        """Rows seen in training grow more slowly than the sample, and decay fades as it grows."""
        is_small = rows <= 2_500
        long_steps = int(min(8 * np.sqrt(rows), 1_700 * (rows / 20_000) ** 0.3))
        plan = cls(
            width=32 if rows <= 2_000_000 else 64,
            depth=2 if rows <= 200_000 else 3,
            basis_sizes={"steps": 5, "waves": 3},
            steps=control.steps or int(np.clip(12 * np.sqrt(rows), 400, 600)),
            batch=128 if rows <= 50_000 else 256,
            long_steps=0 if is_small or control.steps else long_steps,
            long_batch=int(np.clip(64 * round((rows / 1_000) ** 0.3 + 0.5), 192, 1_024)),
            rate=control.learning_rate or 0.02,
            weight_decay=max(min(0.2, 150 / rows), 0.1 * min(1.0, np.sqrt(4_000 / rows))),
            tolerance=0.0 if control.steps else 0.1 / np.sqrt(max(rows, 500)),
        )
        if rows > _MOST_TOGETHER:  # with fewer and longer steps, threads seldom wait for Python
            fewer = int(0.55 * plan.long_steps)
            return replace(plan, long_steps=fewer, long_batch=2 * plan.long_batch, apart=True)
        if not is_small or inputs > 3:
            return plan
        # With three inputs or fewer, a higher learning rate converges in fewer steps, and the rows
        # soon support fine detail.
        return replace(
            plan,
            width=16,
            basis_sizes={"steps": max(5, round(np.sqrt(rows) / 4)), "waves": 3},
            steps=control.steps or 400,
            rate=control.learning_rate or 0.03,
            weight_decay=min(0.25, 0.3 * (500 / rows) ** 1.5),
            tolerance=plan.tolerance if rows < 400 else 0.0,
        )

    def schedule(self, family: Family, steps: int) -> Schedule:
        return Schedule(
            steps,
            "muon",
            self.rate,
            self.rate * family.hidden_rate,
            self.weight_decay,
            averaging=0.1,
            patience=3 if self.tolerance else 4,
            tolerance=self.tolerance,
        )
