"""Grouped horizontal bars as SVG."""

from html import escape

WIDTH, LEFT, LONGEST, LINE = 720, 140, 450, 22


def bar_chart(groups, unit):
    """`groups` is a list of (title, {name: value}). Each group has a scale of its own, and its last bar stands out."""
    shapes, y = [], 8
    for title, values in groups:
        y += LINE
        shapes.append(f'<text x="16" y="{y}" font-weight="bold">{escape(title)}</text>')
        for place, (name, value) in enumerate(values.items(), 1):
            y += LINE
            length, colour = LONGEST * value / max(values.values()), "#1a9e77" if place == len(values) else "#9aa4b2"
            shapes.append(f'<text x="{LEFT - 8}" y="{y}" text-anchor="end">{escape(name)}</text>')
            shapes.append(f'<rect x="{LEFT}" y="{y - 13}" width="{length:.1f}" height="16" fill="{colour}"/>')
            shapes.append(f'<text x="{LEFT + length + 6:.1f}" y="{y}">{value:,.0f} {escape(unit)}</text>')
        y += LINE // 2
    size = f'width="{WIDTH}" height="{y + 8}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1c2330">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>", ""])
