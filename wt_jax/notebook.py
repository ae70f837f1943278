"""What the notebooks in colab/ share. All but `upload` also works in plain Jupyter."""

import html
import importlib
import importlib.metadata
import shutil
from pathlib import Path
from typing import Any

import jax

from wt_jax import devices
from wt_jax.cli.main import main
from wt_jax.compiling import keep_compiled
from wt_jax.types import UserError

LEAST_MEMORY = 3.5e9  # bytes


def check_runtime() -> None:
    """Says what the work will run on, or why this runtime cannot do it."""
    installed = importlib.metadata.version("jax")
    if jax.__version__ != installed:
        raise UserError(
            f"This runtime has loaded jax {jax.__version__}, and {installed} is now installed. "
            "Restart the runtime, and run all again."
        )
    try:
        platform = devices.platform()
        jax.numpy.ones(1).block_until_ready()
    except RuntimeError as error:
        raise UserError(
            f"JAX cannot use this runtime's device: {error}\nRestart it, or choose a CPU runtime."
        ) from error
    if devices.memory() < LEAST_MEMORY:
        raise UserError(
            f"This runtime has {devices.memory() / 1e9:.1f} GB of memory, and a job takes "
            f"{LEAST_MEMORY / 1e9:.1f}. Choose a larger one."
        )
    print(f"Running on the {platform.upper()}, with jax {installed}.")
    if platform == "cpu" and shutil.which("nvidia-smi"):
        print("JAX does not see this runtime's GPU. To use it, install 'jax[cuda12]' and restart.")


def settings(smoke: bool = False) -> dict[str, Any]:
    """Overrides of a config. Its defaults already suit the runtime's device."""
    return {"budget": "smoke"} if smoke else {}


def work_folder(name: str, on_drive: bool) -> Path:
    """Each device has its own, as their sizes differ.

    On Google Drive it outlives the runtime, and so does the compile cache, which is put beside it.
    """
    root = Path("runs")
    if on_drive:
        _colab("drive").mount("/content/drive")
        root = Path("/content/drive/MyDrive/wt_jax")
        keep_compiled(root / "compiled")
    return root / f"{name}-{devices.platform()}"


def command(name: str, *flags: object, overrides: dict[str, Any] | None = None) -> None:
    """`wt-jax NAME FLAGS`, in this process. A failure stops the notebook."""
    changes = (f"--config.{key}={value}" for key, value in (overrides or {}).items())
    if status := main([name, *map(str, flags), *changes]):
        raise RuntimeError(f"wt-jax {name} ended with status {status}: see its message above.")


def upload(folder: Path) -> Path:
    """Asks for files unless `folder` has them, and unpacks ZIP files. Returns where they begin."""
    if not folder.is_dir():
        partial = folder.with_name(folder.name + ".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        if not _colab("files").upload(target_dir=str(partial)):
            raise UserError("Nothing was uploaded. Run the cell again, and choose the files.")
        for archive in list(partial.glob("*.[zZ][iI][pP]")):
            shutil.unpack_archive(archive, partial, "zip")
            archive.unlink()
        shutil.rmtree(partial / "__MACOSX", ignore_errors=True)
        partial.rename(folder)
    entries = [path for path in folder.iterdir() if not path.name.startswith(".")]
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else folder


def download(folder: Path) -> Path:
    archive = shutil.make_archive(str(folder), "zip", folder)
    try:
        _colab("files").download(archive)
    except UserError:
        print(f"Wrote {archive}")
    return Path(archive)


def show_report(folder: Path) -> None:
    page = html.escape((folder / "report.html").read_text(encoding="utf-8"))
    style = "width: 100%; height: 900px; border: 0"
    frame = f'<div><iframe sandbox srcdoc="{page}" style="{style}"></iframe></div>'
    importlib.import_module("IPython.display").display_html(frame, raw=True)


def _colab(module: str) -> Any:
    try:
        return importlib.import_module(f"google.colab.{module}")
    except ImportError as error:
        raise UserError(
            "Uploads and Drive work only in Colab. Elsewhere, give the files' paths."
        ) from error
