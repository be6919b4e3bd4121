"""The pieces of any page: facts and tables, pictures, and the frame that holds them."""

import io
import warnings
from collections.abc import Callable, Sequence
from importlib.metadata import version

import jinja2
import matplotlib.figure
import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes

from fewbits.lab.report.layout import Parts, fitted, html_of
from fewbits.lab.report.pictures import size_for
from fewbits.protocols.base.text import escape_controls

_TITLE_CELLS = 200
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "fewbits", "font.sans-serif": ["DejaVu Sans", "Verdana"]}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("fewbits.lab.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)

Sections = dict[str, list[Markup]]


def html_parts(parts: Parts) -> Markup:
    return Markup(html_of([part for part in parts if part]))


def html_picture(name: str, draw: Callable[[Axes], object], rows: int | None = None) -> Markup:
    """Inline SVG. It bypasses pyplot and the user's style, so that a page is the same anywhere and opens no window."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # Matplotlib's fonts only measure the text here. The browser's fonts draw it.
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing|Matplotlib currently does not support")
        figure = matplotlib.figure.Figure(figsize=size_for(rows), layout="constrained")
        draw(figure.add_subplot())
        figure.savefig(buffer := io.StringIO(), format="svg", metadata=_NO_METADATA)
    svg = buffer.getvalue()
    return Markup('<figure aria-label="{}">{}</figure>').format(escape_controls(name), Markup(svg[svg.index("<svg") :]))


def html_page(title: str, sections: Sections, grid_heading: str = "", grid: Sequence[Sequence[str]] = ()) -> str:
    return _templates.get_template("page.html").render(
        title=fitted(title, _TITLE_CELLS),
        sections=sections,
        grid_heading=grid_heading,
        grid=grid,
        version=version("fewbits"),
    )
