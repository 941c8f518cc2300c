"""Tables for a notebook. Every text is escaped, since names and cells come from users' data."""

import html
from collections.abc import Iterable, Sequence

#: Its first row is the heading.
Table = Sequence[Sequence[str]]


def card(kind: str, title: str, tables: Iterable[Table]) -> str:
    """The HTML of an object's class, a line about it, and its tables."""
    body = "".join(_table(table) for table in tables if table)
    # The classes keep MathJax from reading text between dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{kind}</b> {html.escape(title)}</p>{body}</div>'


def _table(table: Table) -> str:
    heading, *rows = table
    return f"<table>{_row('th', heading)}{''.join(_row('td', row) for row in rows)}</table>"


def _row(tag: str, texts: Sequence[str]) -> str:
    cells = "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)
    return f"<tr>{cells}</tr>"
