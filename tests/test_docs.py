"""The docs' claims about the code."""

import ast
import collections
import re
from pathlib import Path
from unittest import mock

import jax
import numpy as np
import pytest
from helpers import Toy

import wt_jax
from wt_jax.config import reference
from wt_jax.config.load import load_config
from wt_jax.config.upgrade import flatten
from wt_jax.runs import methods
from wt_jax.tasks.rewards import REWARDS

ROOT = Path(__file__).parents[1]
ARCHITECTURE = (ROOT / "docs" / "architecture.md").read_text()


def test_layers_import_only_from_those_above():
    rows = re.findall(r"^\| (`.*?) \|", ARCHITECTURE, re.MULTILINE)
    rank = {name: i for i, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}
    for path in (ROOT / "wt_jax").rglob("*.py"):
        layer = path.relative_to(ROOT / "wt_jax").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if (
                isinstance(node, ast.ImportFrom)
                and node.module.startswith("wt_jax.")
                and not layer.startswith("__")
            ):
                assert rank[node.module.split(".")[1]] <= rank[layer], (
                    f"{path} imports {node.module}"
                )


def test_no_two_classes_share_a_name():
    sources = {path: path.read_text() for path in (ROOT / "wt_jax").rglob("*.py")}
    names = collections.Counter(re.findall(r"^class (\w+)", "\n".join(sources.values()), re.M))
    assert [name for name, count in names.items() if count > 1] == []


def example(page, language, containing):
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return next(block for block in blocks if containing in block)


def test_the_example_method_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(methods.LEARNERS), pytest.raises(SystemExit, match="0"):
        exec(example("extending.md", "python", "LEARNERS"), {})
    assert float(re.search(r"linear +\S+ +(\S+)", capsys.readouterr().out)[1]) < 0.95


def test_the_example_reward_is_paid_and_logged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    with mock.patch.dict(REWARDS):
        exec(example("extending.md", "python", "REWARDS"), names)
    curves = names["results"]["curves"]["source_only"]
    assert max(curves["reward/wrist_speed"]) < 0
    assert "reward/posture" not in curves


def test_the_example_of_the_api_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(example("api.md", "python", "Problem"), {})
    assert "position_rmse" in capsys.readouterr().out
    assert "not been through the trials" in (tmp_path / "runs/mine/bundle/verdict.txt").read_text()


def test_the_example_of_the_translator_alone_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    toy = Toy(600)
    source = toy.source(toy.hidden)
    names = {"wt_jax": wt_jax, "jax": jax, "source": source, "target": toy.target}
    names |= dict(zip(("obs", "action", "simulated_next_obs"), source, strict=True))
    exec(example("api.md", "python", "fit_translator").replace("2500", "200"), names)
    before, after = (
        np.square(x - toy.target.next_obs).mean() for x in (source[2], names["better"])
    )
    assert after < 0.5 * before


def test_the_example_config_loads(tmp_path):
    (tmp_path / "mine.toml").write_text(example("configuration.md", "toml", "budgets"))
    assert load_config(str(tmp_path / "mine.toml"), {"budget": "cpu"}).ppo.steps == 3_000_000


def test_links_lead_to_files():
    for page in (*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")):
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"


def test_the_page_of_keys_is_the_schemas():
    page = (ROOT / "docs/keys.md").read_text()
    assert page == reference.page()
    keys = {key.rpartition(".")[2] for key in flatten(load_config("go2_unmodelled").model_dump())}
    assert {key for key in keys if f"{key}`" not in page} <= REWARDS.keys()


def test_the_page_of_messages_quotes_real_ones():
    source = "".join(path.read_text() for path in (ROOT / "wt_jax").rglob("*.py"))
    cells = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/messages.md").read_text(), re.MULTILINE)
    quoted = re.findall(r"`(.*?)`", " ".join(cells))
    assert quoted
    assert [words for words in quoted if words not in source] == []
