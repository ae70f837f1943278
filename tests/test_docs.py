"""The docs' claims about the code."""

import ast
import re
from pathlib import Path

import pytest

from wt_jax.config.load import load_config
from wt_jax.runs import methods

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


def test_the_example_method_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(methods, "LEARNERS", dict(methods.LEARNERS))
    with pytest.raises(SystemExit, match="0"):
        exec(re.search(r"```python\n(.*?)```", ARCHITECTURE, re.DOTALL)[1], {})
    assert float(re.search(r"linear +\S+ +(\S+)", capsys.readouterr().out)[1]) < 0.95


def test_the_example_config_loads(tmp_path):
    page = (ROOT / "docs" / "configuration.md").read_text()
    (tmp_path / "mine.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    assert load_config(str(tmp_path / "mine.toml"), {"budget": "cpu"}).ppo.steps == 3_000_000


def test_links_lead_to_files():
    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
