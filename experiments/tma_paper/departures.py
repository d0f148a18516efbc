"""What each departure from the printed method is worth, on VIPeR."""

from experiments.common import benchmark, differences, launch, report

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
    "no unit length": {"normalize": False},
    "rho = 1": {"rho": 1.0},
    "balanced classes": {"balanced": True},
    "whitening alone, no learning": {"method": "whitening"},
    "as printed": {"features": "lomo_plain", **PRINTED},
    "best_first": ASKING,
    "best_first, no replay": ASKING | {"replay": False},
    # One-to-one implies every other label, so this one needs a selector without it.
    "dominant sets": {"selector": "dominant_sets"},
    "dominant sets, answered pairs only": {"selector": "dominant_sets", "presume_different": False},
    "dominant sets, ε = 0.1": {"selector": "dominant_sets", "epsilon": 0.1},
    "dominant sets, peeled": {"selector": "dominant_sets_peeling", "epsilon": 0.1},
}


def run() -> None:
    runs = {name: benchmark("viper", **flags) for name, flags in RUNS.items()}
    # A run with a selector is compared with that selector's defaults.
    bases = {name: name.split(",")[0] if "selector" in RUNS[name] else "defaults" for name in RUNS}
    pairs = [(name, base) for name, base in bases.items() if name != base]
    report("departures", runs, comparisons=differences(runs, *pairs))


if __name__ == "__main__":
    launch(run)
