"""Damages good logs at random: `python tests/fuzz_logs.py SECONDS [READER ...] [--seed N]`.

Each reader is fuzzed for SECONDS. It must give sound transitions or a `UserError`, within 5 s and
with no warning from a library. Inputs on which it does not are kept, and the exit status is 1.
"""

import argparse
import gzip
import io
import random
import shutil
import sys
import tempfile
import time
import traceback
import warnings
import zipfile
from pathlib import Path
from typing import NamedTuple

import logs_bags
import logs_motion as motion
import numpy as np

from wt_jax.data.logs import read_logs, write_bag
from wt_jax.data.logs.mcap import zstd
from wt_jax.data.store import save_transitions
from wt_jax.types import UserError

ROBOT = motion.robot_of()
SLOWEST = 5.0  # s
READERS = ("text", "npz", "npy", "stored", "mcap", "sqlite", "ros", "mapping")
PIECES = [
    *(piece.encode() for piece in ["", "\n", "\r", ",", ";", " ", '"', "#", "-", "[", "]", "{}"]),
    *(b"nan", b"inf", b"#N/A", b"1e999", b"1e38", b"9" * 25, b"0", b"True", b"0:99", b"=", b"(ms)"),
    *(bytes([byte]) * size for byte in (0, 0x7F, 0xFF) for size in (1, 4, 8)),
    *(np.float32(value).tobytes() for value in (np.nan, np.inf, 3e38, -1, 1e-40)),
]


class Sample(NamedTuple):
    """The files of a good log, and the name of the one to damage."""

    files: dict[str, bytes]
    victim: str


def make_samples(scratch: Path) -> dict[str, list[Sample]]:
    t = motion.times(0.3, 100)
    frame = motion.table(ROBOT, t).assign(**motion.by_joint(ROBOT, "kp", 25 + 0 * t[:, None]))
    frame = frame.assign(**motion.by_joint(ROBOT, "tau_ff", t[:, None]))
    qpos = np.hstack([motion.gyro(t), motion.quat(t), motion.q(ROBOT, t)])
    qvel = np.hstack([motion.gyro(t), motion.gyro(t), motion.dq(ROBOT, t)])
    arrays = {"time": t, "qpos": qpos, "qvel": qvel, "ctrl": motion.target(ROBOT, t)}
    matrix = np.column_stack(list(arrays.values()))
    np.savez(scratch / "a.npz", **arrays)
    np.save(scratch / "a.npy", matrix)
    np.savetxt(scratch / "bare.csv", matrix, "%.5f")
    motion.save(frame, scratch / "a.csv")
    motion.save(frame, scratch / "b.csv", sep=";", decimal=",", encoding="utf-16")
    motion.save(frame, scratch / "a.csv.gz", compression={"method": "gzip", "mtime": 0})
    save_transitions(scratch / "stored.npz", read_logs([scratch / "a.csv"], ROBOT)[0], ROBOT)
    topics = logs_bags.go2_topics(ROBOT, 0.16)
    logs_bags.humble_bag(scratch / "a.db3", topics)
    logs_bags.mcap_bag(scratch / "a.mcap", topics)
    logs_bags.mcap_bag(scratch / "z.mcap", topics, float, "zstd", zstd.compress)
    standard = logs_bags.standard_topics(ROBOT, ROBOT.layout.joints, 0.16)
    logs_bags.mcap_bag(scratch / "ros.mcap", standard)
    write_bag(scratch / "bag", ROBOT, motion.bag_run(ROBOT, t[:17], t[:17:2]), "mcap")
    ranges = 'joints = "model"\nkd = { hip = 1, thigh = 1, calf = 2 }\nunits.q = "rad"\n[columns]\n'
    ranges += 'time = 0\nquat = [4, "5:8"]\nq = "8:20"\ndq = "26:38"\ntarget = "38:50"\n'

    def sample(path: str, mapping: str = 'joints = "model"') -> Sample:
        name = Path(path).name
        return Sample({name: (scratch / path).read_bytes(), "mapping.toml": mapping.encode()}, name)

    ros = sample("ros.mcap", 'joints = "sdk"\ntopics.command = "/legs/commands"')
    bag = {f"bag/{file.name}": file.read_bytes() for file in (scratch / "bag").iterdir()}
    return {
        "text": [sample("a.csv"), sample("b.csv"), sample("a.csv.gz"), sample("bare.csv", ranges)],
        "npz": [sample("a.npz")],
        "npy": [sample("a.npy"), sample("a.npy", ranges)],
        "stored": [sample("stored.npz")],
        "mcap": [sample("a.mcap"), sample("z.mcap"), *(Sample(bag, name) for name in sorted(bag))],
        "sqlite": [sample("a.db3")],
        "ros": [ros],
        "mapping": [
            each._replace(victim="mapping.toml") for each in (sample("a.npy", ranges), ros)
        ],
    }


def damage(name: str, data: bytes, rng: random.Random) -> bytes:
    """Mostly inside an archive, since its checksums would catch nearly all else."""
    if name.endswith(".gz") and rng.random() < 0.7:
        return gzip.compress(_edited(gzip.decompress(data), rng), 1)
    if not name.endswith(".npz") or rng.random() < 0.3:
        return _edited(data, rng)
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(result, "w") as new:
        victim = rng.choice(old.namelist())
        for member in old.namelist():
            content = old.read(member)
            new.writestr(member, _edited(content, rng) if member == victim else content)
    return result.getvalue()


def _edited(data: bytes, rng: random.Random) -> bytes:
    for _ in range(rng.randint(1, 4)):
        start = int(len(data) * rng.random() ** rng.choice([1, 1, 4]))  # headers come first
        other = rng.randrange(len(data) + 1)
        piece = rng.choice([*rng.choices(PIECES, k=3), rng.randbytes(1), data[other : other + 60]])
        length = rng.choice([len(piece)] * 8 + [0, rng.randrange(60), rng.randrange(len(data) + 1)])
        data = data[:start] + piece + data[start + length :]
    return data


def write_sample(folder: Path, sample: Sample, rng: random.Random | None) -> None:
    """Damaged, if there is an `rng`."""
    for name, data in sample.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(
            damage(name, data, rng) if rng and name == sample.victim else data
        )


def reads_soundly(folder: Path) -> bool:
    """False for a clear refusal. Raises for anything worse."""
    with warnings.catch_warnings(action="error"):
        try:
            found, report = read_logs([folder], ROBOT)
        except UserError as error:
            assert len(str(error).encode()) > 20
            return False
    assert np.isfinite(found.obs[found.measured]).all()
    assert np.isfinite(found.next_obs[found.measured]).all()
    assert all(np.isfinite(values).all() for values in (*found.command, found.previous))
    assert len(found.step) == report.kept > 0 and "\n".join(report.lines()).encode()
    return True


def fuzz(reader: str, samples: list[Sample], seconds: float, seed: int, scratch: Path) -> int:
    """Gives the number of different failures."""
    rng = random.Random(seed)
    failures: set[str] = set()
    runs = 0
    accepted = 0
    end = time.process_time() + seconds
    while (began := time.process_time()) < end:
        folder = scratch / "damaged"
        shutil.rmtree(folder, ignore_errors=True)
        write_sample(folder, rng.choice(samples), rng)
        runs += 1
        try:
            accepted += reads_soundly(folder)
            assert time.process_time() - began < SLOWEST
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [frame for frame in frames if "site-packages" not in frame.filename][-1]
            place = f"{type(error).__name__} at {Path(ours.filename).name}:{ours.lineno}"
            if place not in failures:
                failures.add(place)
                kept = shutil.copytree(folder, tempfile.mkdtemp("-fuzz"), dirs_exist_ok=True)
                print(f"  {place}: {str(error)[:100]!r}; the input is in {kept}")
    print(f"{reader}: {runs} inputs, {accepted} read, {len(failures)} different failures")
    return len(failures)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float)
    parser.add_argument("readers", nargs="*", help=f"any of {', '.join(READERS)}; all by default")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    if not set(arguments.readers) <= set(READERS):
        parser.error(f"choose readers from {', '.join(READERS)}")
    failures = 0
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        samples = make_samples(scratch)
        for reader in arguments.readers or READERS:
            failures += fuzz(reader, samples[reader], arguments.seconds, arguments.seed, scratch)
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
