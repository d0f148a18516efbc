import sys

from tma_jax.cli.main import main

sys.exit(main())
