"""Draws a result's view on a terminal, with rich."""

import io

from rich import box, table
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from gpubench.output import parts
from gpubench.output.page import Block, Fields, Heading, Sentence, plain
from gpubench.schema import ResultDict

WIDTH = 80
RULE_UNDER_HEADER = box.Box("    \n    \n -  \n    \n    \n    \n    \n    \n", ascii=True)


def _text(text: str, style: str = "") -> Text:
    return Text(plain(text), style, overflow="fold")  # a Text is never read as markup


def _grid(rows: list[tuple[Text, Text]], indent: int) -> RenderableType:
    grid = table.Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    for row in rows:
        grid.add_row(*row)
    return Padding.indent(grid, indent)


def _draw(block: Block) -> RenderableType:
    if isinstance(block, Heading):
        return _text(block.text, "bold")
    if isinstance(block, Sentence):
        return _text(block.text, "bold" if block.strong else "")
    if isinstance(block, Fields):
        return _grid([(_text(k, "dim"), _text(v)) for k, v in block.rows if v], indent=2)
    drawn = table.Table(
        box=RULE_UNDER_HEADER, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for position, name in enumerate(block.header):
        is_label = position < block.labels
        drawn.add_column(_text(name), justify="left" if is_label else "right", no_wrap=not is_label)
    for row in block.rows:
        drawn.add_row(*map(_text, row))
    return Padding.indent(drawn, 2)


def render(result: ResultDict) -> RenderableType:
    blocks = parts.blocks(result)
    texts = (f"{found['message']} {found['advice']}" for found in result["findings"])
    notes = [(_text("*", "yellow"), _text(text)) for text in texts]
    return Group(*map(_draw, blocks), *([_grid(notes, indent=0)] if notes else []))


def to_text(result: ResultDict) -> str:
    page = io.StringIO()
    console = Console(file=page, width=WIDTH, color_system=None, force_jupyter=False)
    console.print(render(result))
    return "\n".join(line.rstrip() for line in page.getvalue().splitlines())


def show(result: ResultDict) -> None:
    console = Console()
    if console.is_terminal:
        console.print(render(result))
    else:
        print(to_text(result), flush=True)
