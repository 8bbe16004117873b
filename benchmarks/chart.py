"""The README's chart, drawn from the tables in docs/benchmarks.md: `python -m benchmarks.chart`."""

from collections.abc import Iterator
from math import log10
from pathlib import Path

FIGURES = Path(__file__).parent.parent / "docs" / "benchmarks.md"
CHART = FIGURES.with_name("accuracy-and-speed.svg")

_PANELS = {"`banking77@10`": "770 of 10,003 texts labelled", "`banking77`": "all 10,003 texts labelled"}
_COLOURS = {"textcnn-serve": "#2563eb", "fastText": "#6b7280", "TF-IDF + SVM": "#6b7280", "Encoder probe": "#6b7280"}
_LOWEST_ACCURACY, _DECADES = 50, range(2, 6)
_LEFT, _TOP, _WIDTH, _HEIGHT, _GAP = 56, 40, 370, 260, 50


def table_row(page: str, name: str) -> dict[str, str]:
    """The cells of the first row with that name, by the headings of its table."""
    for block in page.split("\n\n"):
        headings, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in block.splitlines())
        if found := [row for row in rows if row[0] == name]:
            return dict(zip(headings, found[0], strict=True))
    raise LookupError(f"{FIGURES.name} has no row named {name}")


def _x(texts_per_second: float) -> int:
    return round(_WIDTH * (log10(texts_per_second) - _DECADES.start + 0.25) / len(_DECADES))


def _y(accuracy: float) -> int:
    return round(_HEIGHT * (100 - accuracy) / (100 - _LOWEST_ACCURACY))


def _panel(title: str, accuracies: dict[str, str], speeds: dict[str, str]) -> Iterator[str]:
    yield f'<text y="-16" font-weight="bold">{title}</text>'
    for accuracy in range(_LOWEST_ACCURACY, 101, 10):
        yield f'<path d="M0 {_y(accuracy)}h{_WIDTH}" stroke="#e5e7eb"/>'
        yield f'<text x="-6" y="{_y(accuracy) + 4}" text-anchor="end">{accuracy}%</text>'
    for speed in (10**decade for decade in _DECADES):
        yield f'<path d="M{_x(speed)} 0v{_HEIGHT}" stroke="#e5e7eb"/>'
        yield f'<text x="{_x(speed)}" y="{_HEIGHT + 18}" text-anchor="middle">{speed:,}</text>'
    yield f'<text x="{_WIDTH // 2}" y="{_HEIGHT + 40}" text-anchor="middle">Texts a second on one core</text>'
    for name, colour in _COLOURS.items():
        x, y = _x(float(speeds[name].replace(",", ""))), _y(float(accuracies[name]))
        # Placed so that names do not collide where the points are close.
        dx, dy, anchor = {"textcnn-serve": (0, -11, "middle"), "fastText": (0, 20, "middle")}.get(name, (-9, 4, "end"))
        if x < _WIDTH / 4:
            dx, anchor = 9, "start"
        yield f'<circle cx="{x}" cy="{y}" r="5" fill="{colour}"/>'
        yield f'<text x="{x + dx}" y="{y + dy}" text-anchor="{anchor}" fill="{colour}">{name}</text>'


def chart(page: str) -> str:
    size = f'width="{_LEFT + len(_PANELS) * (_WIDTH + _GAP) - 30}" height="{_TOP + _HEIGHT + 52}"'
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1f2937">',
        f'<rect {size} fill="white"/>',
    ]
    for index, (name, title) in enumerate(_PANELS.items()):
        panel = _panel(f"Accuracy with {title}", table_row(page, name), table_row(page, "Texts a second"))
        shapes += [f'<g transform="translate({_LEFT + index * (_WIDTH + _GAP)} {_TOP})">', *panel, "</g>"]
    return "\n".join([*shapes, "</svg>\n"])


if __name__ == "__main__":
    CHART.write_text(chart(FIGURES.read_text()))
