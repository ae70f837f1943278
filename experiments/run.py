"""The main job: the same as `wt-jax run`."""

import sys

from wt_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
