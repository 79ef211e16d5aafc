"""Write synthetic stand-ins for the papers' private tables: python scripts/make_stand_ins.py [DIRECTORY]

Only the row counts and the names of the seven sewing factors come from the papers. The formulas are invented, so
results on these tables say nothing about real shipyards or sewing rooms.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import RandomState  # unlike Generator's, its streams are frozen across NumPy releases

DEFAULT_DIRECTORY = Path(__file__).parents[1] / "configs" / "data"


def round_to_positive(values: np.ndarray) -> np.ndarray:
    return np.maximum(np.rint(values), 1).astype(int)


def sample_category(rng: RandomState, row_count: int, effects: dict[str, float]) -> tuple[np.ndarray, np.ndarray]:
    """Return random labels from `effects`, and each one's multiplier of the duration."""
    indices = rng.randint(len(effects), size=row_count)
    return np.array(list(effects))[indices], np.array(list(effects.values()))[indices]


def generate_assembly(rng: RandomState, row_count: int = 4779) -> pd.DataFrame:
    """The target is independent of `paint_code`, `drawing_revision` and `hull_side`."""
    ship, ship_effect = sample_category(rng, row_count, {"bulk": 0.9, "tanker": 1.0, "box": 1.05, "LNG": 1.25})
    shape, shape_effect = sample_category(rng, row_count, {"flat": 0.85, "curved": 1.2, "deck": 1.0})
    length, breadth = rng.uniform(8, 22, row_count), rng.uniform(6, 18, row_count)
    weight = length * breadth * rng.lognormal(-0.7, 0.3, row_count)
    welds, crew = weight * rng.lognormal(1.8, 0.3, row_count), rng.randint(4, 13, row_count)
    days = (2 + 0.3 * weight**0.5 + 0.055 * welds / crew**0.9) * ship_effect * shape_effect
    return pd.DataFrame(
        {
            "ship_type": ship,
            "block_shape": shape,
            "length_m": length.round(1),
            "breadth_m": breadth.round(1),
            "weight_t": round_to_positive(weight),
            "weld_length_m": round_to_positive(welds),
            "crew": crew,
            "paint_code": rng.choice(list("ABCD"), row_count),
            "drawing_revision": rng.randint(0, 6, row_count),
            "hull_side": rng.choice(list("PS"), row_count),
            "lead_time": round_to_positive(days * rng.lognormal(0, 0.12, row_count)),
        }
    )


def generate_pre_outfitting(rng: RandomState, row_count: int = 4198) -> pd.DataFrame:
    """The target is independent of `weight_t`, `drawing_revision` and `hull_side`."""
    zone, zone_effect = sample_category(rng, row_count, {"hold": 0.7, "bow": 0.9, "stern": 1.1, "engine": 1.7})
    team, team_effect = sample_category(rng, row_count, {"own": 0.9, "hired": 1.15})
    pipes, supports, trays = (round_to_positive(rng.lognormal(center, 0.8, row_count)) for center in (3.4, 3.0, 2.8))
    crew, load = rng.randint(2, 9, row_count), rng.randint(55, 101, row_count)
    congestion = 1 + np.maximum(load - 80, 0) / 30
    days = (0.8 + (0.12 * pipes + 0.05 * supports + 0.04 * trays) / crew**0.5) * congestion * zone_effect * team_effect
    return pd.DataFrame(
        {
            "zone": zone,
            "team": team,
            "pipes": pipes,
            "supports": supports,
            "cable_tray_m": trays,
            "crew": crew,
            "shop_load_percent": load,
            "weight_t": round_to_positive(rng.lognormal(4.4, 0.5, row_count)),
            "drawing_revision": rng.randint(0, 6, row_count),
            "hull_side": rng.choice(list("PS"), row_count),
            "lead_time": round_to_positive(days * rng.lognormal(0, 0.2, row_count)),
        }
    )


def generate_sewing(rng: RandomState, row_count: int = 105) -> pd.DataFrame:
    """The standard time is in seconds."""
    length, density = rng.lognormal(3.6, 0.5, row_count), rng.normal(4.5, 0.6, row_count)
    weight = rng.lognormal(5.2, 0.3, row_count)
    stiffness, drape = weight / 40 * rng.lognormal(0, 0.25, row_count), rng.normal(30 + weight / 10, 6)
    quantity, service = rng.lognormal(6.5, 0.6, row_count), rng.lognormal(1.5, 0.6, row_count)
    handling = 4 + 0.02 * weight + 0.6 * stiffness + 0.05 * drape
    seconds = (handling + 0.11 * length * density) * (quantity / 600) ** -0.06 * (service / 5) ** -0.08
    return pd.DataFrame(
        {
            "sewing_length": round_to_positive(length),
            "stitch_density": density.round(1),
            "bending_stiffness": stiffness.round(1),
            "fabric_weight": round_to_positive(weight),
            "production_quantity": 10 * round_to_positive(quantity / 10),
            "drape_coefficient": drape.round(1),
            "length_of_service": round_to_positive(service),
            "standard_time": (seconds * rng.lognormal(0, 0.07, row_count)).round(1),
        }
    )


def main(output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    generators = {"assembly": generate_assembly, "pre_outfitting": generate_pre_outfitting, "sewing": generate_sewing}
    for seed, (name, generate) in enumerate(generators.items()):
        generate(RandomState(seed)).to_csv(output_directory / f"synthetic_{name}.csv", index=False, lineterminator="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else DEFAULT_DIRECTORY)
