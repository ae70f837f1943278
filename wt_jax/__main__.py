"""`python -m wt_jax` is `wt-jax`."""

import sys

from wt_jax.cli.main import main

sys.exit(main())
