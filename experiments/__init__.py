"""One absl binary for each table or figure: python -m experiments.GROUP.NAME --help."""

from tma_jax.cli.main import quiet_idle_threads

quiet_idle_threads()
