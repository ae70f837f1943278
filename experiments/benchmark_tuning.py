"""Fine-tuning steps a second of processor time, with a user's Go2 policy and without its reviews.

    taskset -c 0 python experiments/benchmark_tuning.py BUNDLE

With PYTHONPATH set to another checkout, it times that one.
"""

import argparse
import statistics
import tempfile
import time
from typing import Any
from unittest import mock

import jax

from wt_jax import Problem, load_config
from wt_jax.training import driver, loop

CHUNKS = 6  # of which the first compiles
QUICK_START = {"data.minutes": 0.5, "calibration.iterations": 1, "calibration.transitions": 64}


class Timed(Exception):
    pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundle")
    config = load_config("go2_no_logs", QUICK_START)
    seconds = []

    def chunk(*arguments: Any) -> Any:
        began = time.process_time()
        result = jax.block_until_ready(loop.compiled_chunk()(*arguments))
        seconds.append(time.process_time() - began)
        if len(seconds) == CHUNKS:
            raise Timed
        return result

    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(driver, "compiled_chunk", lambda: chunk),
    ):
        problem = Problem(config, folder, policy=parser.parse_args().bundle)
        try:
            problem.fine_tune(problem.source)
        except Timed:
            steps = loop.CHUNK * config.ppo.envs * config.ppo.unroll
            print(f"{steps / statistics.median(seconds[1:]):.0f} steps a second")


if __name__ == "__main__":
    main()
