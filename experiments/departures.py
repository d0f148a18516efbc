"""What each departure from the printed method is worth, on VIPeR."""

from experiments.common import benchmark, launch, report

PRINTED = {"whitening": "none", "start": "random", "start_scale": 1.0, "temper": 1.0}
PRINTED |= {
    "same_camera_pairs": False,
    "balanced": False,
    "rho": 1.0,
    "alpha": 1e-3,
    "beta": 1e-3,
    "epochs": 200,
}
ASKING = {"selector": "best_first", "cold_start": True, "one_to_one": True}
RUNS = {
    "defaults": {},
    "no tempering": {"temper": 1.0},
    "whitening by total variance": {"whitening": "total"},
    "no whitening": {"whitening": "none"},
    "random start": {"start": "random", "start_scale": 1.0},
    "pairs across cameras only": {"same_camera_pairs": False},
    "rho = 1": {"rho": 1.0},
    "balanced classes": {"balanced": True},
    "whitening alone, no learning": {"epochs": 1, "rho": 1e9},
    "as printed": {"features": "lomo_plain", **PRINTED},
    "best_first": ASKING,
    "best_first, no replay": ASKING | {"replay": False},
    # One-to-one implies every other label, so this one needs a selector without it.
    "dominant sets": {"selector": "dominant_sets"},
    "dominant sets, answered pairs only": {"selector": "dominant_sets", "presume_different": False},
}


def run() -> None:
    report("departures", {name: benchmark("viper", **flags) for name, flags in RUNS.items()})


if __name__ == "__main__":
    launch(run)
