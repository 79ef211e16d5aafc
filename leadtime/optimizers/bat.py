"""The bat algorithm."""

from typing import ClassVar

import numpy as np
from numpy.random import Generator

from leadtime.optimizers.base import Optimizer, Option

LOUDNESS_DECAY = 0.9
PULSE_GROWTH = 0.9


class BatOptimizer(Optimizer):
    OPTIONS: ClassVar = {
        "loudness": Option(0.8, high=1),
        "pulse_rate": Option(0.95, high=1),
        "min_frequency": Option(0.0),
        "max_frequency": Option(10.0),
        "max_speed": Option(0.2, high=np.inf),
        "walk": Option(0.1, high=1),
    }

    def start(self, rng: Generator) -> None:
        self.position = np.zeros_like(self.points)
        self.velocity = np.zeros_like(self.points)
        self.score = np.full(self.population, np.inf)
        self.loudness = np.full(self.population, float(self.options["loudness"]))
        self.pulse_rate = np.full(self.population, float(self.options["pulse_rate"]))
        self.accepts_move = np.ones(self.population, dtype=bool)

    def move(self, rng: Generator) -> np.ndarray:
        low, high = self.options["min_frequency"], self.options["max_frequency"]
        frequency_draw, pulse_draw, acceptance_draw = rng.random((3, self.population))
        # The published equation has x − g, which repels from the best point; its author's code has g − x.
        self.velocity += (self.best - self.position) * (low + (high - low) * frequency_draw)[:, None]
        # A frequency above 2 overshoots g by more than the distance to it, so an unbounded velocity diverges.
        self.velocity = np.clip(self.velocity, -self.options["max_speed"], self.options["max_speed"])
        local_walk = self.best + rng.uniform(-1, 1, self.points.shape) * self.loudness.mean() * self.options["walk"]
        # Drawn before scoring, so that a bat that will reject its move gets a tighter pruning threshold.
        self.accepts_move = acceptance_draw < self.loudness
        return np.where((pulse_draw > self.pulse_rate)[:, None], local_walk, self.position + self.velocity)

    def learn(self, scores: np.ndarray) -> None:
        is_unscored = np.isinf(self.score)
        accepted = self.accepts_move & (scores <= self.score) & ~is_unscored
        moved = accepted | is_unscored
        self.position[moved], self.score[moved] = self.points[moved], scores[moved]
        self.loudness[accepted] *= LOUDNESS_DECAY
        self.pulse_rate[accepted] = self.options["pulse_rate"] * (1 - np.exp(-PULSE_GROWTH * self.generation))

    def bars(self) -> np.ndarray:
        return np.where(self.accepts_move | np.isinf(self.score), self.score, self.best_score)
