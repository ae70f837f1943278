"""`fit_translator` on the ball, whose hidden places give the true answer."""

import ball
import jax
import numpy as np
import pytest

import wt_jax

QUICK = {"fit.steps": 2000, "fit.width": 64, "translator.latent": 4, "translator.gan_width": 16}
OBS = np.zeros((300, 3))


@pytest.fixture(scope="module")
def translate():
    return ball.learn(QUICK, seed=0, launches=60)


def test_the_ball_loses_what_a_wall_takes_by_the_laws_of_impact():
    after = ball.step(ball.Physics(0.0, 0.1), np.array([[1.0, 0, 0]]), np.array([[2.0, 3.0, 0]]))
    assert after[0] == pytest.approx([-0.9 * 2, 3 - 0.1 * 1.9 * 2, 0])


@pytest.mark.slow
def test_it_learns_the_balls_gravity_and_its_bounces(translate):
    found = ball.errors(translate, seed=0, launches=60)
    assert found["in flight"] < 0.1
    assert found["at a wall"] < 0.7  # untranslated it is 1, and with the bounces erased over 10


@pytest.mark.slow
def test_it_is_the_same_jitted_mapped_and_loaded(translate, tmp_path):
    _, velocity, after = (part[:50] for part in ball.fly(ball.SOURCE, 1, 9))
    expected = translate(velocity, None, after)
    assert np.abs(expected - after).max() > 0.05
    translate.save(tmp_path / "ball")
    loaded = wt_jax.load_translator(tmp_path / "ball")
    as_argument = jax.jit(lambda own, *step: own(*step))(loaded, velocity, None, after)
    mapped = jax.jit(jax.vmap(loaded))(velocity, None, after)
    for found in (as_argument, mapped, jax.jit(loaded)(velocity, None, after)):
        np.testing.assert_allclose(found, expected, atol=1e-4)
    with pytest.raises(wt_jax.UserError, match="exists"):
        translate.save(tmp_path / "ball")
    with pytest.raises(wt_jax.UserError, match=r"\(50, 2\)"):
        translate(velocity[:, :2], None, after)


@pytest.mark.parametrize(
    ("contents", "words"),
    [(b"", "damaged"), (b"text", "damaged"), (b"\x81\xa6format\x03", "format 3"), (None, "read")],
)
def test_other_files_are_refused(contents, words, tmp_path):
    if contents is not None:
        (tmp_path / "file").write_bytes(contents)
    with pytest.raises(wt_jax.UserError, match=words):
        wt_jax.load_translator(tmp_path / "file")


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ((OBS, OBS), "three arrays"),
        ((OBS, None, OBS[1:]), r"\(299, 3\)"),
        ((OBS, OBS[:, 0], OBS), "target's action has the shape"),
        ((OBS, OBS, OBS), "action has 0 columns and the target's 3"),
        ((OBS[:9], None, OBS[:9]), "9 transitions"),
        ((OBS, None, np.where(np.arange(300)[:, None] == 7, np.nan, OBS)), "nan in row 7"),
        ((OBS + 1e300, None, OBS), "inf in row 0"),
        ((OBS.astype(str), None, OBS), "real numbers"),
    ],
)
def test_bad_arrays_are_named(target, words):
    with pytest.raises(wt_jax.UserError, match=words):
        wt_jax.fit_translator((OBS, None, OBS), target)
