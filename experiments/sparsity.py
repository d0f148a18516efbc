"""With and without the ℓ2,1 term, on VIPeR."""

from experiments.common import benchmark, launch, report


def run() -> None:
    runs = {}
    for strength in (0.0, 1e-5, 2e-4, 1e-3):
        stages = benchmark("viper", alpha=strength, beta=strength)
        runs[f"α = β = {strength:g}, ranks {stages[-1]['final_rank']}"] = stages
    report("sparsity", runs)


if __name__ == "__main__":
    launch(run)
