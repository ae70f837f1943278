import numpy as np
import pytest
from helpers import study
from wt_jax.runs.calibrate import calibration_of, describe_gap

from wt_jax.calibration.attribution import sensor_noise, shares_of_gap
from wt_jax.calibration.identify import identify
from wt_jax.calibration.parameters import Unknown

SIZES = {"data__minutes": 1.0, "calibration__transitions": 512, "calibration__iterations": 8}


def test_intervals_cover_the_truth_and_what_the_data_cannot_tell_apart_is_flagged():
    chosen = [
        Unknown(name, name, None, "actuation", 0.0, 1.0, -9.0, 9.0)
        for name in ("seen", "twin", "other twin", "idle")
    ]
    covered = []
    for seed in range(60):
        x, w, noise = np.random.default_rng(seed).normal(size=(3, 400, 1))
        found = identify(
            chosen,
            lambda v, x=x, w=w, noise=noise: (v[0] - 0.7) * x + (v[1] + v[2] - 1) * w + 0.3 * noise,
            20,
        )
        assert [estimate.determined for estimate in found] == [True, False, False, False]
        assert found[0].high - found[0].low < 0.12
        covered.append(found[0].low < 0.7 < found[0].high)
    assert np.mean(covered) > 0.85


def test_the_payload_and_the_motors_of_go2_payload_are_found(tmp_path):
    found = calibration_of(study("go2_payload", **SIZES), tmp_path).domain
    assert found.payload == pytest.approx(4.0, abs=0.6)
    assert found.kp == pytest.approx(0.75, rel=0.05)


@pytest.mark.parametrize(
    ("difference", "part"),
    [
        ({"delay": 0.006}, "timing"),
        ({"kp": 0.6}, "actuation"),
        ({"payload": 1.0}, "rigid_body"),
        ({"noise": 1.0}, "sensing"),
    ],
)
def test_the_gap_is_blamed_on_the_one_thing_that_differs(difference, part, tmp_path):
    same = {"payload": 0.0, "kp": 1.0, "kd": 1.0, "armature": 1.0, "joint_friction": 1.0}
    own = study(
        "r5_free",
        **SIZES,
        **{f"target__{key}": value for key, value in (same | difference).items()},
    )
    gap = describe_gap(own, tmp_path)
    assert gap["largest"] == part
    assert sum(gap["shares"].values()) == pytest.approx(1)


def test_independent_parts_get_their_own_shares_and_noise_its_variance():
    rng, continues = np.random.default_rng(0), np.arange(20_000) > 0
    sizes = {"timing": 1.0, "actuation": 2.0, "rigid_body": 0.0}
    parts = {name: size * rng.normal(size=(20_000, 1)) for name, size in sizes.items()}
    shares = shares_of_gap(
        lambda fixed: sum(x * (name not in fixed) for name, x in parts.items()), continues
    )
    assert [shares[name] for name in sizes] == pytest.approx([0.2, 0.8, 0.0], abs=0.02)
    assert sensor_noise(
        np.diff(0.5 * rng.normal(size=(20_001, 1)), axis=0), continues
    ) == pytest.approx(0.5, rel=0.05)
