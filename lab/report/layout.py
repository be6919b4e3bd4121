"""Facts and tables, laid out as text and as HTML. Only this module handles users' text, so only it escapes it."""

import sys
import unicodedata
from dataclasses import dataclass
from html import escape
from itertools import accumulate
from textwrap import fill

from fewbits.protocols.base.text import escape_controls

WIDTH = 80

_LEAST_LABEL = 8
_LEAST_BAR = 12
_MOST_BAR = 30
_HTML_LABEL = 60
_FACT_INDENT = 10
_EIGHTHS = " ▏▎▍▌▋▊▉█"

Facts = list[tuple[str, str]]


@dataclass(frozen=True)
class Row:
    label: str
    figures: list[str]
    bar: float = 0.0
    """From 0 to 1."""


@dataclass(frozen=True)
class Table:
    header: Row
    rows: list[Row]
    title: str = ""


Parts = list[Facts | Table]


class Printable:
    """Something that prints, and shows in a notebook, as the facts and tables that `_parts` gives."""

    def _parts(self) -> Parts:
        raise NotImplementedError

    def __repr__(self) -> str:
        """At most WIDTH columns, in characters that standard output can encode."""
        encoding = printable_encoding()
        return "\n\n".join(
            _text_table(part, encoding) if isinstance(part, Table) else _text_facts(part, encoding)
            for part in self._parts()
        )

    def _repr_html_(self) -> str:
        return html_of(self._parts())


def html_of(parts: Parts) -> str:
    body = "".join(_html_table(part) if isinstance(part, Table) else _html_facts(part) for part in parts)
    # These classes stop a notebook from reading a label between dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


def _text_facts(facts: Facts, encoding: str) -> str:
    return "\n".join(
        fill(
            escape_controls(words, encoding),
            WIDTH,
            initial_indent=f"{name} ".ljust(_FACT_INDENT),
            subsequent_indent=" " * _FACT_INDENT,
            break_on_hyphens=False,
        )
        for name, words in facts
    )


def _text_table(table: Table, encoding: str) -> str:
    rows = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*(row.figures for row in rows), strict=True)]
    room = WIDTH - sum(widths) - 2 * (len(widths) + 1)
    label_room = max(room - _LEAST_BAR * any(row.bar for row in rows), _LEAST_LABEL)
    labels = [fitted(row.label, label_room, encoding) for row in rows]
    label_width = max(map(_cells, labels))
    bar_width = max(0, min(room - label_width, _MOST_BAR))
    lines = [fitted(table.title, WIDTH, encoding)] if table.title else []
    for row, label in zip(rows, labels, strict=True):
        figures = map(str.rjust, row.figures, widths)
        padding = " " * (label_width - _cells(label))
        lines.append("  ".join([label + padding, *figures, _bar(row.bar * bar_width, encoding)]).rstrip())
    return "\n".join(lines)


def _bar(cells: float, encoding: str) -> str:
    if escape_controls(_EIGHTHS, encoding) != _EIGHTHS:
        return "#" * round(cells)
    whole, eighths = divmod(round(cells * 8), 8)
    return _EIGHTHS[8] * whole + _EIGHTHS[eighths]


def _html_facts(facts: Facts) -> str:
    lines = (f"<b>{escape(name)}</b> {escape(escape_controls(words))}" for name, words in facts)
    return f"<p>{'<br>'.join(lines)}</p>"


def _html_table(table: Table) -> str:
    def line(row: Row, tag: str) -> str:
        label = f'<{tag} style="text-align:left">{escape(fitted(row.label, _HTML_LABEL))}</{tag}>'
        figures = "".join(f'<{tag} style="text-align:right">{escape(figure)}</{tag}>' for figure in row.figures)
        bar = f'<div style="width:{12 * row.bar:.2f}em;height:0.9em;background:#4c78a8"></div>'
        return f"<tr>{label}{figures}<{tag}>{bar}</{tag}></tr>"

    body = "".join(line(row, "td") for row in table.rows)
    caption = f"<caption>{escape(fitted(table.title, WIDTH))}</caption>" if table.title else ""
    return f"<table>{caption}<thead>{line(table.header, 'th')}</thead><tbody>{body}</tbody></table>"


def printable_encoding() -> str:
    """`print` fails on any character that standard output cannot encode. A redirected one may name no encoding."""
    return getattr(sys.stdout, "encoding", None) or "utf-8"


def fitted(label: str, cells: int, encoding: str = "utf-8") -> str:
    """A long label loses its middle, since paths and addresses often differ only at one end."""
    ends = 4 * cells  # Enough characters to fill the cells, even with accents, so the middle need not be escaped.
    label = escape_controls(label if len(label) <= 2 * ends else f"{label[:ends]}...{label[-ends:]}", encoding)
    if _cells(label) <= cells:
        return label
    head = _leading(label, (cells - 2) // 2)
    return f"{head}...{_leading(label[::-1], cells - 3 - _cells(head))[::-1]}"


def _leading(text: str, cells: int) -> str:
    return text[: sum(used <= cells for used in accumulate(map(_cells, text)))]


def _cells(text: str) -> int:
    """The columns that text takes on a terminal."""
    spacing = (letter for letter in text if unicodedata.category(letter) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in spacing)


def model_words(model: str | None) -> str:
    """Alone, "private" would be read as differential privacy."""
    return f"{model}-coin" if model in ("private", "public") else str(model)
