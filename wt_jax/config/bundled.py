"""The robots, configs and policies that come with the package."""

from importlib import resources
from pathlib import Path


def bundled_folder(name: str) -> Path:
    """The installed `envs` or `checkpoints` folder."""
    return Path(str(resources.files(f"wt_jax.{name}")))


def bundled_configs() -> dict[str, Path]:
    paths = sorted(bundled_folder("envs").glob("*/*.toml"))
    return {path.stem: path for path in paths if path.stem != "robot"}
