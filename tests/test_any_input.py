"""Whatever is done to a good file, reading it gives a result or a clear error."""

import contextlib
import functools
import random
import shutil
import tempfile
from pathlib import Path

import fuzz_logs
import numpy as np
import pytest
from helpers import study, world
from hypothesis import given, settings
from hypothesis import strategies as st

from wt_jax.config.bundled import bundled_configs
from wt_jax.config.load import dump_config, load_config
from wt_jax.policy.formats.bundle import read_bundle, write_bundle
from wt_jax.types import UserError

PIECES = [
    b"",
    b"\n",
    b",",
    b'"',
    b"-",
    b"nan",
    b"1e999",
    b"0",
    b"[]",
    b"{}",
    b"null",
    b": ",
    b"=",
    b"\x00",
    b"\xff",
]
EDITS = st.lists(
    st.tuples(st.integers(0, 9999), st.integers(0, 40) | st.just(10**9), st.sampled_from(PIECES)),
    min_size=1,
    max_size=3,
)
seeded = functools.partial(settings, derandomize=True, deadline=None, database=None)


@contextlib.contextmanager
def damaged(good, pattern, edits):
    """A copy of the folder `good` with spans of one file replaced. Only a `UserError` may pass."""
    with tempfile.TemporaryDirectory() as scratch:
        path = next(Path(shutil.copytree(good, Path(scratch, "copy"))).glob(pattern))
        data = path.read_bytes()
        for place, length, piece in edits:
            start = place * len(data) // 10_000
            data = data[:start] + piece + data[start + length :]
        path.write_bytes(data)
        try:
            yield Path(scratch, "copy")
        except UserError as error:
            assert len(str(error)) > 20


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder = tmp_path_factory.mktemp("good")
    own = study("go2_payload")
    agent, weights, _ = own.policy
    write_bundle(
        folder / "bundle",
        own.world.robot,
        agent.to_actor(weights),
        lambda x: agent.distribution(weights, x)[0],
    )
    (folder / "config").mkdir()
    (folder / "config" / "full.toml").write_text(dump_config(own.world.config))
    shutil.copy(bundled_configs()["r5_free"], folder / "config")
    return folder


@pytest.fixture(scope="module")
def log_samples(tmp_path_factory):
    return fuzz_logs.make_samples(tmp_path_factory.mktemp("logs"))


@pytest.mark.parametrize("reader", fuzz_logs.READERS)
def test_logs(log_samples, tmp_path, reader):
    rng = random.Random(0)
    for number, sample in enumerate(log_samples[reader]):
        folder = tmp_path / str(number)
        fuzz_logs.write_sample(folder, sample, None)
        assert fuzz_logs.reads_soundly(folder)
        for _ in range(16 // len(log_samples[reader])):
            fuzz_logs.write_sample(folder, sample, rng)
            fuzz_logs.reads_soundly(folder)


@pytest.mark.parametrize("name", ["full.toml", "r5_free.toml"])
@seeded(max_examples=100)
@given(EDITS)
def test_configs(good, name, edits):
    with damaged(good / "config", name, edits) as folder:
        assert dump_config(load_config(str(folder / name))).startswith("format = 2")


@pytest.mark.parametrize("name", ["params/deploy.yaml", "exported/policy.onnx"])
@seeded(max_examples=60)
@given(EDITS)
def test_bundles(good, name, edits):
    with damaged(good / "bundle", name, edits) as folder:
        actor = read_bundle(folder, world("go2_payload").robot)
        assert actor.spec.graph.inputs[0].size == actor.spec.input_size
        assert np.isfinite(actor.spec.kp).all()
