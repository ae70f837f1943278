from pathlib import Path

import pytest
from helpers import smoke
from hypothesis import given, settings
from hypothesis import strategies as st

from wt_jax.config.bundled import bundled_configs
from wt_jax.config.load import dump_config, load_config, parse_value
from wt_jax.config.upgrade import REMOVED, flatten
from wt_jax.targets.logged import without_guessed_wrench
from wt_jax.types import UserError


@pytest.mark.parametrize("name", bundled_configs())
def test_a_resolved_config_loads_back_unchanged(name, tmp_path):
    config = smoke(name, seed=3, ppo__learning_rate=1e-4)
    (tmp_path / "config.toml").write_text(dump_config(config))
    assert load_config(str(tmp_path / "config.toml")).model_dump() == config.model_dump()


def test_later_layers_win_and_a_file_from_windows_loads(tmp_path):
    text = '\ufeffextends = "go2_payload"\r\n[ppo]\r\nepochs = 7\r\nunroll = 9\r\n'
    text += "[budgets.smoke.ppo]\r\nepochs = 8\r\n"
    (tmp_path / "mine.toml").write_bytes(text.encode())
    config = smoke(str(tmp_path / "mine.toml"), ppo__clip=0.1)
    assert (
        config.name,
        config.ppo.envs,
        config.ppo.unroll,
        config.ppo.epochs,
        config.ppo.clip,
    ) == (
        "mine",
        32,
        9,
        8,
        0.1,
    )
    assert (config.target.payload, config.hidden.torque) == (4, (2, 3, 2))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "mine.toml"', "extends itself"),
        ("format = 3", "config format 3"),
        ("a = " + "[" * 5000, "nested past"),
        ("[ppo", "not valid TOML"),
        ('extends = "go2_flat"\n[task]\nhieght = 1', "no key 'task.hieght'. Did you mean 'height'"),
        ('extends = "go2_flat"\n[target]\ndelay = 0.5', "less than or equal to 0.2"),
        ('extends = "go2_flat"\n[target]\nkp = [1, 2]', "one for each of 12 joints"),
    ],
)
def test_a_wrong_file_is_refused_by_its_cause(text, message, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_config(str(tmp_path / "mine.toml"))


@pytest.mark.parametrize(
    ("changes", "scale"),
    [({}, 1), ({"data__logs": ["bags"]}, 0), ({"data__logs": ["bags"], "hidden__scale": 0.5}, 0.5)],
)
def test_logs_get_no_wrench_unless_the_user_gives_one(changes, scale):
    assert without_guessed_wrench(smoke("go2_payload", **changes)).hidden.scale == scale


@pytest.mark.parametrize("key", REMOVED)
def test_a_removed_key_names_its_upgrade_step_as_the_changelog_does(key):
    with pytest.raises(UserError, match=f"'{key}' is gone"):
        load_config("go2_payload", {key: 1})
    assert f"`{key}`" in (Path(__file__).parents[1] / "CHANGELOG.md").read_text()


KEYS = sorted(
    {
        *flatten(smoke("go2_payload").model_dump()),
        "ppo",
        "task",
        "robot",
        "ppo.steps.x",
        "budgets",
        "",
    }
)
VALUES = st.text(max_size=6) | st.sampled_from(
    ["-1", "0", "nan", "1e99", "[1, 2]", "[[]]", "{a = 1}", "true", "0.5"]
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(KEYS), VALUES)
def test_any_override_gives_a_config_or_one_line_of_advice(key, text):
    try:
        config = load_config("go2_payload", {key: parse_value(text)})
    except UserError as error:
        assert str(error).endswith(".")
    else:
        assert dump_config(config).startswith("format = 2")


def test_two_feet_bring_their_defaults_and_the_users_settings_win():
    assert smoke("g1").sim.stiction and smoke("g1").calibration.over_stretches
    assert not smoke("go2").sim.stiction
    assert not smoke("g1", sim__stiction=False).sim.stiction
