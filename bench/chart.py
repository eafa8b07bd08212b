"""The chart of the speed table, as SVG. It has a ground of its own, so it reads on a light page and a dark one."""

import math
from html import escape

from race_tables import Line

WIDTH = 760
LEFT, RIGHT = 330, 700  # of the bars
TOP, PITCH, BAR = 68, 20, 13
GROUND, INK, FAINT = "#f6f8fa", "#1f2328", "#d1d9e0"
COLOURS = {True: "#2a78d6", False: "#e8833a", None: "#98a2ad"}
MEANINGS = {True: "target met", False: "target missed", None: "no target"}


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def legend() -> list[str]:
    shapes = [text(16, 24, "Quern's speed over the fastest peer's", 'font-size="15" font-weight="bold"')]
    for index, (met, colour) in enumerate(COLOURS.items()):
        shapes += [box(16 + 125 * index, 37, 12, 12, colour), text(34 + 125 * index, 47, MEANINGS[met])]
    shapes += [box(390, 35, 2, 16, INK), text(398, 47, "target")]
    return [*shapes, box(470, 43, 22, 1, INK), text(498, 47, "range over the rounds")]


def draw(lines: list[Line]) -> str:
    measured = [(line, line.outcome) for line in lines if line.outcome]
    most = max([2, *(math.ceil(outcome.ratio.high) for _, outcome in measured)])
    scale = (RIGHT - LEFT) / most
    bottom = TOP + PITCH * len(measured)

    shapes = [f'<rect width="{WIDTH}" height="{bottom + 28}" rx="6" fill="{GROUND}"/>', *legend()]
    for tick in sorted({1, *range(0, most + 1, math.ceil(most / 8))}):
        shapes.append(box(LEFT + tick * scale - 0.5, TOP - 4, 1, bottom - TOP + 4, FAINT))
        shapes.append(text(LEFT + tick * scale, bottom + 16, f"{tick}x", 'text-anchor="middle"'))

    for index, (line, outcome) in enumerate(measured):
        y, ratio = TOP + PITCH * index, outcome.ratio
        if index == 0 or line.label != measured[index - 1][0].label:
            shapes.append(text(16, y + 11, line.label))
        shapes.append(text(LEFT - 8, y + 11, line.test["name"], 'text-anchor="end"'))
        shapes.append(box(LEFT, y, ratio.median * scale, BAR, COLOURS[outcome.met]))
        shapes.append(box(LEFT + ratio.low * scale, y + BAR // 2, (ratio.high - ratio.low) * scale, 1, INK))
        if line.target.ratio:
            shapes.append(box(LEFT + line.target.ratio * scale - 1, y - 2, 2, BAR + 4, INK))
        shapes.append(text(WIDTH - 14, y + 11, f"{ratio.median:.2f}x", 'text-anchor="end"'))

    size = f'width="{WIDTH}" height="{bottom + 28}" viewBox="0 0 {WIDTH} {bottom + 28}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12" fill="{INK}">'
    return "\n".join([opening, *shapes, "</svg>\n"])
