"""`wt-jax list`."""

from wt_jax.config.bundled import bundled_configs


def list_configs(arguments: object) -> None:
    for name, path in bundled_configs().items():
        summary = path.read_text(encoding="utf-8").splitlines()[0].removeprefix("# ")
        print(f"{name:<22} {summary}")
