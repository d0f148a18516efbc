"""Every table and figure of the TMA paper. Table 3 needs --market."""

from experiments.common import launch
from experiments.tma_paper import (
    departures,
    figure_4,
    figure_5,
    label_noise,
    sparsity,
    table_3,
    table_4,
    table_5,
    table_6,
    tables_1_2,
)


def run() -> None:
    tables = (tables_1_2, table_3, table_4, table_5, table_6)
    for experiment in (*tables, figure_4, figure_5, sparsity, label_noise, departures):
        experiment.run()


if __name__ == "__main__":
    launch(run)
