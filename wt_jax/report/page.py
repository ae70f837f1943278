"""`report.html`: one file that needs nothing else."""

import base64
import io
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from wt_jax.report.figures import FIGURES
from wt_jax.report.tables import headline, tables
from wt_jax.files import write_text
from wt_jax.types import Results


def write_report(path: Path, results: Results) -> None:
    source = Path(__file__).with_name("page.html.jinja").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
    figures = [
        (title, _encoded(figure)) for title, draw in FIGURES.items() if (figure := draw(results))
    ]
    page = template.render(
        results=results,
        headline=list(headline(results)),
        tables=list(tables(results)),
        figures=figures,
    )
    write_text(path, page)


def _encoded(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100, metadata={"Software": None})
    return base64.b64encode(buffer.getvalue()).decode()
