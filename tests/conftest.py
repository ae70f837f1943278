import os
import tempfile
from pathlib import Path

import jax
import pytest

from wt_jax.compiling import keep_compiled

# The tests are small, so nearly all of their time would go to optimising programs.
OLD_EMITTERS = " --xla_cpu_use_fusion_emitters=false" if jax.__version_info__ < (0, 11) else ""  # they compile sooner
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1" + OLD_EMITTERS)

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_configure(config):
    """One new compile cache for all workers and their subprocesses, and none of the user's."""
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ["XDG_CACHE_HOME"] = cache.name
    keep_compiled()


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the makers' sheets, the real logs and Unitree's policy in ../shared")
    return SHARED
