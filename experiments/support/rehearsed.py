"""The job on logs, where there is no robot: a Go2's bundle, and bags from a rehearsal."""

import tempfile

from wt_jax.cli.main import main

REHEARSED = "--config=go2_payload_proprio"


def run_on_logs(flags: list[str]) -> int:
    """`wt-jax run` with `flags`. Returns the exit status of the first command that fails."""
    minutes = 0.5 if "--budget=smoke" in flags else 3.0
    with tempfile.TemporaryDirectory() as folder:
        bundle = f"{folder}/bundle"
        bags = f"{folder}/bags"
        recording = (f"--policy={bundle}", f"--config.data.minutes={minutes}", f"--out={bags}")
        return (
            main(["export", REHEARSED, f"--out={bundle}"])
            or main(["rehearse", REHEARSED, *recording])
            or main(["run", "--config=go2", f"--policy={bundle}", f"--target_logs={bags}", *flags])
        )
