import os
from pathlib import Path

import pytest

# The tests are small, so nearly all of their time would go to optimising programs.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the makers' sheets, the real logs and Unitree's policy in ../shared")
    return SHARED
