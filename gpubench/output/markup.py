"""A result's view as HTML and as Markdown. All text is escaped, wherever it came from."""

import html
import re
from collections.abc import Sequence

from gpubench.output import parts
from gpubench.output.page import Block, Fields, Heading, Sentence, Table, plain
from gpubench.schema import Finding, ResultDict

# No colour is named but a translucent grey, so it suits light and dark themes alike.
STYLE = """
.gpubench { line-height: 1.45; overflow-wrap: break-word; }
.gpubench .scroll { overflow-x: auto; }
.gpubench table { border-collapse: collapse; margin: 0.6em 0; font-variant-numeric: tabular-nums;
  color: inherit; table-layout: auto; }
.gpubench table tr { background: none !important; }
.gpubench table th, .gpubench table td { padding: 0.25em 1.1em 0.25em 0; text-align: left;
  vertical-align: top; border: none; }
.gpubench table .number { text-align: right; white-space: nowrap; }
.gpubench .scroll tr { border-bottom: 1px solid #8884; }
.gpubench .fields th { font-weight: normal; opacity: 0.7; white-space: nowrap; }
@media (max-width: 36em) {
  .gpubench .scroll table { font-size: 0.85em; }
  .gpubench .scroll th, .gpubench .scroll td { padding-right: 0.7em; }
  .gpubench .scroll th.number { white-space: normal; }
}
"""


def escaped(text: str) -> str:
    """Text as HTML. A dollar is set apart, or a notebook would typeset what follows it."""
    return html.escape(plain(text)).replace("$", "<span>$</span>")


def _html_row(cells: Sequence[str], labels: int, tag: str) -> str:
    kinds = ["" if column < labels else ' class="number"' for column in range(len(cells))]
    drawn = (f"<{tag}{k}>{escaped(cell)}</{tag}>" for k, cell in zip(kinds, cells, strict=True))
    return f"<tr>{''.join(drawn)}</tr>"


def html_block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"<h3>{escaped(block.text)}</h3>"
    if isinstance(block, Sentence):
        text = escaped(block.text)
        return f"<p><strong>{text}</strong></p>" if block.strong else f"<p>{text}</p>"
    if isinstance(block, Fields):
        rows = (f"<tr><th>{escaped(k)}</th><td>{escaped(v)}</td></tr>" for k, v in block.rows if v)
        return f'<table class="fields">{"".join(rows)}</table>'
    head = _html_row(block.header, block.labels, "th")
    body = "\n".join(_html_row(row, block.labels, "td") for row in block.rows)
    return f'<div class="scroll"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'


def html_findings(found: list[Finding]) -> str:
    items = [f"<li>{escaped(f['message'])} <em>{escaped(f['advice'])}</em></li>" for f in found]
    return f"<ul>{''.join(items)}</ul>" if items else ""


def to_html(result: ResultDict) -> str:
    """The view as a fragment of HTML, for a notebook."""
    blocks = parts.blocks(result)
    body = "\n".join(map(html_block, blocks)) + html_findings(result["findings"])
    return f'<style>{STYLE}</style><div class="gpubench tex2jax_ignore">{body}</div>'


def _literal(text: str) -> str:
    special = r"[\\`*\[\]|~$#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    text = html.escape(re.sub(special, r"\\\g<0>", plain(text).strip()), quote=False)
    return re.sub(r"^([-+=]|\d+[.)](?= ))", lambda m: f"{m[0][:-1]}\\{m[0][-1]}", text)


def _markdown_table(table: Table) -> str:
    rule = ["---" if column < table.labels else "---:" for column in range(len(table.header))]
    header, *rows = ([_literal(cell) for cell in row] for row in (table.header, *table.rows))
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, rule, *rows))


def _markdown_block(block: Block) -> str:
    if isinstance(block, Heading):
        return f"### {_literal(block.text)}"
    if isinstance(block, Sentence):
        return f"**{_literal(block.text)}**" if block.strong else _literal(block.text)
    if isinstance(block, Fields):
        return "\n".join(f"- **{_literal(k)}:** {_literal(v)}" for k, v in block.rows if v)
    return _markdown_table(block)


def to_markdown(result: ResultDict) -> str:
    heading, *blocks = parts.blocks(result)
    blocks = [heading, *parts.created(result), *blocks]
    pieces, found = list(map(_markdown_block, blocks)), result["findings"]
    pieces += [f"> {_literal(f['message'])} {_literal(f['advice'])}" for f in found]
    return "\n\n".join(filter(None, pieces)) + "\n"
