import re

import numpy as np
import pytest
from helpers import study

from wt_jax.calibration.attribution import sensor_noise, shares_of_gap
from wt_jax.calibration.estimates import RATIO
from wt_jax.calibration.fit import calibrate
from wt_jax.calibration.identify import identify
from wt_jax.calibration.parameters import Unknown
from wt_jax.config.bundled import bundled_folder
from wt_jax.evaluation.gap import describe_gap

NO_GAP = {"payload": 0.0, "kp": 1.0, "kd": 1.0, "armature": 1.0, "joint_friction": 1.0}
SIZES = {"data__minutes": 1.0, "calibration__transitions": 512, "calibration__iterations": 8}


def arm(settings=None, **target):
    changes = {f"target__{key}": value for key, value in (NO_GAP | target).items()}
    return study("r5_free", **SIZES, **changes, **settings or {})


def test_intervals_cover_the_truth_and_are_wide_where_the_data_cannot_tell():
    names = ("seen", "twin", "other twin", "idle")
    chosen = [Unknown(name, name, None, 0.0, 1.0, -9.0, 9.0) for name in names]
    covered = []
    for seed in range(60):
        x, w, noise = np.random.default_rng(seed).normal(size=(3, 400, 1))

        def errors(v, x=x, w=w, noise=noise):
            v = v.T[..., None, None]
            return (v[0] - 0.7) * x + (v[1] + v[2] - 1) * w + 0.3 * noise

        values, covariance = identify(chosen, errors, 20)
        half_widths = np.sqrt(np.diag(covariance))
        assert half_widths[0] < 0.06
        assert (half_widths[1:] > 0.5).all()
        covered.append(abs(values[0] - 0.7) < half_widths[0])
    assert np.mean(covered) > 0.85


@pytest.mark.slow
def test_the_mass_over_the_motors_strength_of_go2_payload_is_found():
    own = study("go2_payload", **SIZES)
    found = calibrate(own.world, own.data)
    mass = own.world.robot.model.body_mass.sum() + 4
    estimates = {estimate.name: estimate for estimate in found.estimates}
    assert estimates[RATIO].value == pytest.approx(mass / 0.75, rel=0.04)
    assert estimates["payload"].value == pytest.approx(4.0, abs=1.5)  # walking shows it less well


@pytest.mark.slow
def test_one_weak_joint_and_a_delay_of_several_steps_are_found():
    own = arm(kp=(1, 1, 0.7, 1, 1, 1), delay=0.083)
    found = calibrate(own.world, own.data).domain
    assert found.delay == pytest.approx(0.083, abs=0.002)
    np.testing.assert_allclose(found.kp, [1, 1, 0.7, 1, 1, 1], atol=0.08)


@pytest.mark.slow
def test_a_fixed_value_stays_and_a_sources_own_values_are_not_flattened():
    own_values = (1.0, 2.0, 1.0, 3.0, 1.0, 1.0)
    settings = {
        "source__payload": 0.3,
        "source__kd": own_values,
        "calibration__fixed": ("payload",),
    }
    own = arm(settings, payload=0.5, kd=own_values)
    found = calibrate(own.world, own.data).domain
    assert found.payload == 0.3
    np.testing.assert_allclose(np.divide(found.kd, found.kd[0]), own_values, rtol=0.1)


@pytest.mark.slow
def test_a_loss_that_the_model_lacks_can_grow_from_zero(tmp_path):
    text = (bundled_folder("envs") / "r5/r5.xml").read_text()
    (tmp_path / "bare.xml").write_text(re.sub(r'frictionloss="[^"]*"', "", text))
    own = arm({"robot__mjcf": str(tmp_path / "bare.xml")}, added_joint_friction=0.3)
    assert not own.world.robot.model.dof_frictionloss.any()
    found = calibrate(own.world, own.data).domain
    assert np.median(found.added_joint_friction) == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize(
    ("difference", "part"),
    [
        ({"delay": 0.006}, "timing"),
        ({"kp": 0.6}, "actuation"),
        ({"payload": 1.0}, "rigid_body"),
        ({"noise": 1.0}, "sensing"),
    ],
)
@pytest.mark.slow
def test_the_gap_is_blamed_on_the_one_thing_that_differs(difference, part):
    own = arm(**difference)
    gap = describe_gap(own.world, own.data, calibrate(own.world, own.data))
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
