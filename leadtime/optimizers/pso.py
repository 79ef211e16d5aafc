"""Particle swarm optimization with decreasing inertia (shipyard equations 10–12, sewing equations 3–5)."""

from typing import ClassVar

import numpy as np
from numpy.random import Generator

from leadtime.optimizers.base import Option
from leadtime.optimizers.swarm import SwarmOptimizer


class ParticleSwarmOptimizer(SwarmOptimizer):
    OPTIONS: ClassVar = {
        "c1": Option(2.0),
        "c2": Option(2.0),
        "c1_end": Option(None),
        "c2_end": Option(None),
        "inertia": Option(0.9),
        "inertia_end": Option(0.4),
        "max_speed": Option(0.2, high=1),
    }

    def start(self, rng: Generator) -> None:
        super().start(rng)
        self.velocity = rng.uniform(-1, 1, self.points.shape) * self.options["max_speed"]

    def move(self, rng: Generator) -> np.ndarray:
        inertia, c1, c2 = (self._get_scheduled_option(name) for name in ("inertia", "c1", "c2"))
        r1, r2 = rng.random((2, *self.points.shape))
        acceleration = c1 * r1 * (self.personal_best - self.points) + c2 * r2 * (self.best - self.points)
        max_speed = self.options["max_speed"]
        self.velocity = np.clip(inertia * self.velocity + acceleration, -max_speed, max_speed)  # eq. 10
        return self.points + self.velocity  # eq. 11

    def _get_scheduled_option(self, name: str) -> float:
        initial = self.options[name]
        return self.scheduled(initial, self.options.get(f"{name}_end", initial))  # eq. 12
