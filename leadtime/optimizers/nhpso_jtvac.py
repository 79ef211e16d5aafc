"""The self-organizing hierarchical swarm with jumping, time-varying coefficients (shipyard equations 13–16)."""

from typing import ClassVar

import numpy as np
from numpy.random import Generator

from leadtime.optimizers.base import Option
from leadtime.optimizers.swarm import SwarmOptimizer

# c2 overflows just above w = 1, and inf·0 is NaN. The cap is high because the large values are the intended jumps.
MAX_LOG_COEFFICIENT = 600.0
NEAR_ZERO = 1e-100


def compute_coefficients(w: np.ndarray, c: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the acceleration coefficients c1 and c2 for standard normal draws `w`."""
    w, complement = (np.where(value == 0, NEAR_ZERO, value) for value in (w, 1 - w))
    logs = [c * w * np.log(np.abs(w)), c / complement * np.log(np.abs(complement))]  # eq. 14, 15
    c1, c2 = np.exp(np.minimum(logs, MAX_LOG_COEFFICIENT))
    return c1, c2


class NhpsoJtvacOptimizer(SwarmOptimizer):
    OPTIONS: ClassVar = {"c": Option(0.5), "c_end": Option(0.0), "max_speed": Option(0.5, high=1)}

    def move(self, rng: Generator) -> np.ndarray:
        x, size, max_speed = self.points, self.population, self.options["max_speed"]
        c = self.scheduled(self.options["c"], self.options["c_end"])  # eq. 13
        c1, c2 = compute_coefficients(rng.standard_normal((size, 1)), c)
        partner_indices = (np.arange(size) + rng.integers(1, size, size)) % size
        r1, r2 = rng.random((2, *x.shape))
        velocity = c1 * r1 * (self.personal_best - x) + c2 * r2 * (
            self.best + self.personal_best[partner_indices] - 2 * x
        )  # eq. 16
        # There is no inertia, so a zero velocity component is reinitialized at random.
        velocity = np.where(velocity == 0, rng.uniform(-1, 1, x.shape) * max_speed, velocity)
        return x + np.clip(velocity, -max_speed, max_speed)
