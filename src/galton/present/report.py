"""A model as HTML: the summary for notebooks, and the report, one page that loads nothing."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING
from xml.etree import ElementTree

import jinja2
from markupsafe import Markup

from galton.present.sheet import Row, Sheet, digits_wide
from galton.present.summary import Summary
from galton.present.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Section:
    title: str
    lead: str = ""
    sheets: Sequence[Sheet] = ()
    figures: Sequence[Figure] = ()
    facts: list[tuple[str, str]] = field(default_factory=list)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("galton.present"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.globals["digits_wide"] = digits_wide
    return environment


def coefficient_sheet(summary: Summary) -> Sheet:
    return Sheet(summary.header, [Row(cells) for cells in summary.rows])


def summary_html(summary: Summary) -> str:
    return _templates().get_template("summary.html").render(summary=summary, sheet=coefficient_sheet(summary))


def page_html(summary: Summary, picture: Figure | None, sections: Sequence[Section], version: str) -> str:
    page = _templates().get_template("report.html")
    return page.render(summary=summary, picture=picture, sections=sections, version=version, svg=inline_svg)


def inline_svg(figure: Figure, prefix: str) -> Markup:
    """Its ids take the prefix, since a page's figures share one namespace."""
    figure.savefig(image := io.BytesIO(), format="svg", dpi=130)
    root = ElementTree.fromstring(image.getvalue())
    for parent in list(root.iter()):
        parent.tag = parent.tag.rpartition("}")[2]
        parent[:] = [child for child in parent if not child.tag.endswith(("metadata", "style"))]
        attributes = ((name.rpartition("}")[2], value) for name, value in parent.attrib.items())
        parent.attrib = {
            name: prefix + value if name == "id" else re.sub(r"^(url\()?#", rf"\g<0>{prefix}", value)
            for name, value in attributes
        }
    title = "; ".join(filter(None, (axes.get_title("left") for axes in figure.axes)))
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": title or "Plot"}
    return Markup(ElementTree.tostring(root, encoding="unicode"))
