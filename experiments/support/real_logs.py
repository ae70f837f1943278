"""The robot of the public SO-101 recordings."""

from pathlib import Path

from wt_jax import load_config
from wt_jax.cli.main import main
from wt_jax.config.schema import Config


def so101_config(real_logs: Path, folder: Path) -> Config:
    """As `describe` writes it into `folder`, from the maker's model."""
    config = folder / "so101.toml"
    if not config.exists():
        main(["describe", str(real_logs / "so101/so101.xml"), f"--out={config}"])
    return load_config(str(config))
