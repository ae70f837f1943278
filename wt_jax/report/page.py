"""`report.html`: one file that needs nothing else."""

import base64
import io
from collections.abc import Iterator
from pathlib import Path

import jinja2

from wt_jax.files import write_text
from wt_jax.report import summary
from wt_jax.report.figures import FIGURES
from wt_jax.report.tables import tables
from wt_jax.types import Results


def write_report(path: Path, results: Results) -> None:
    def figures(*names: str) -> Iterator[tuple[str, str]]:
        """The title and the PNG file of each that `results` allows."""
        for title, draw in map(FIGURES.__getitem__, names):
            if figure := draw(results):
                buffer = io.BytesIO()
                figure.savefig(buffer, format="png", dpi=100, metadata={"Software": None})
                yield title, base64.b64encode(buffer.getvalue()).decode()

    source = Path(__file__).with_name("page.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
    write_text(
        path, template.render(results=results, summary=summary, tables=tables, figures=figures)
    )
