"""A sweep: the same as `wt-jax sweep`."""

import sys

from wt_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["sweep", *sys.argv[1:]]))
