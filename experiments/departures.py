"""What each departure from the printed method is worth, on VIPeR with all pairs labelled."""

from experiments.common import benchmark, launch, report

PRINTED = {"whitening": "none", "start": "random", "start_scale": 1.0, "balanced": False}
PRINTED |= {"temper": 1.0, "rho": 1.0, "alpha": 1e-3, "beta": 1e-3, "epochs": 200}
RUNS = {
    "defaults": {},
    "no tempering": {"temper": 1.0},
    "whitening by total variance": {"whitening": "total"},
    "no whitening": {"whitening": "none"},
    "random start": {"start": "random"},
    "plain mean over pairs": {"balanced": False},
    "whitening alone, no learning": {"epochs": 1, "rho": 1e9},
    "as printed": {"features": "lomo_plain", **PRINTED},
}


def run() -> None:
    report("departures", {name: benchmark("viper", **flags) for name, flags in RUNS.items()})


if __name__ == "__main__":
    launch(run)
