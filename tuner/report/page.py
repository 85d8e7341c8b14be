"""A report as HTML. The body has no script and no inline style, so it suits a strict content policy."""

from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup

from search_spaces import wording
from tuner.report import summary
from tuner.report.results import Report

_MOST_ROWS = 200


def page_body(report: Report) -> Markup:
    """Render the report as one `<article class="report">`, which needs only `stylesheet()`."""
    return Markup(_templates().get_template("body.html").render(report=report, most_rows=_MOST_ROWS))


def stylesheet() -> str:
    """Give the styles, all of which are scoped to the article."""
    return files(__package__).joinpath("templates/report.css").read_text(encoding="utf-8")


def standalone_page(report: Report) -> str:
    """Render one file that loads nothing else."""
    template = _templates().get_template("page.html")
    return template.render(report=report, body=page_body(report), style=Markup(stylesheet()))


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("tuner.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["summary"] = summary
    templates.filters |= {
        "problem": wording.problem_text,
        "us": wording.time_text,
        "counted": wording.counted,
        "rounded": summary.rounded_text,
        "range": summary.range_text,
    }
    return templates
