"""The README's chart."""

from collections.abc import Collection, Mapping

_NAMES, _PANEL, _BAR, _ROW, _TOP = 140, 320, 240, 26, 36


def bar_chart(panels: Mapping[str, Mapping[str, float]], highlighted: Collection[str]) -> str:
    """An SVG with a panel of bars for each title. All have the same names."""
    names = list(next(iter(panels.values())))
    tops = {name: _TOP + _ROW * index for index, name in enumerate(names)}
    shapes = [f'<text x="{_NAMES - 10}" y="{top + 14}" text-anchor="end">{name}</text>' for name, top in tops.items()]
    for index, (title, values) in enumerate(panels.items()):
        left = _NAMES + _PANEL * index
        shapes.append(f'<text x="{left}" y="22" font-weight="bold">{title}</text>')
        for name, value in values.items():
            width, colour = round(_BAR * value / max(values.values())), "#2563eb" if name in highlighted else "#9ca3af"
            shapes.append(f'<rect x="{left}" y="{tops[name]}" width="{width}" height="19" fill="{colour}"/>')
            shapes.append(f'<text x="{left + width + 6}" y="{tops[name] + 14}">{round(value, -1):,.0f}</text>')
    size = f'width="{_NAMES + _PANEL * len(panels)}" height="{_TOP + _ROW * len(names) + 6}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1f2937">'
    return "\n".join([start, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
