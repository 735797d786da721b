"""The playground's window."""

import math
import time
from functools import partial

import numpy as np
import pygame

from pocketdemos.playground.diagram import Diagram, figure
from pocketdemos.playground.field import Field
from pocketdemos.playground.sheet import Sheet
from pocketdemos.screen import has_display, open_window, window_canvas
from pocketdemos.widgets import Controls, key_hint, panel
from pocketenvs.colours import AMBER, BACKGROUND, GREEN, INK, MUTED, RAISED, RED, TILE
from pocketenvs.drawing import Area, Canvas

SIZE = (1280, 720)
SIDE = 270
TRAVEL = 0.6  # seconds for a gradient to cross an edge
MOST_SLIDERS = 9
EXAMPLES = (
    "tanh(w1*x1 + w2*x2 + b)",
    "x*x + sin(3*x)",
    "-log(sigmoid(w*x + b))",
    "(1 - x)**2 + 5*(y - x**2)**2",
    "(w*x + b - 10)**2",
)


class Playground:
    """Give it every event, and have it draw every frame."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self.field = sheet, Field(sheet.expression.text)
        self.controls, self.diagram = Controls(), Diagram()
        self.open = True
        self.typo = ""  # why the text isn't an expression; the last one that was stays on show
        self.complaint = ""
        self._reaches: dict[str, float] = {}
        self._dragged: str | None = None
        self._panning = False
        self._graph_pixels = pygame.Rect(0, 0, 0, 0)
        self._stepped = -math.inf
        self._examples_shown = 0

    # Acting

    def handle(self, event: pygame.event.Event) -> None:
        """React to one event."""
        keys = dict.fromkeys((pygame.K_RETURN, pygame.K_KP_ENTER), self._step)
        keys |= {pygame.K_TAB: self.sheet.finish, pygame.K_DOWN: self._descend, pygame.K_PAGEDOWN: self._next_example}
        if event.type == pygame.QUIT or (event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE):
            self.open = False
        elif event.type == pygame.KEYDOWN and event.key in keys:
            keys[event.key]()
        elif self.field.handle(event):
            self._rewrite()
        elif not self.controls.handle(event):
            self._handle_graph(event)

    def _handle_graph(self, event: pygame.event.Event) -> None:
        if event.type == pygame.MOUSEBUTTONDOWN and event.button == pygame.BUTTON_LEFT:
            self._panning = self._graph_pixels.collidepoint(event.pos)
            self._dragged = self.diagram.input_at(event.pos) if self._panning else None
        elif event.type == pygame.MOUSEBUTTONUP and event.button == pygame.BUTTON_LEFT:
            self._dragged, self._panning = None, False
        elif event.type == pygame.MOUSEMOTION and self._dragged is not None:
            self._move(self._dragged, self.sheet.inputs[self._dragged] + 0.02 * (event.rel[0] - event.rel[1]))
        elif event.type == pygame.MOUSEMOTION and self._panning:
            self.diagram.shift += np.array(event.rel) / self.diagram.zoom
        elif event.type == pygame.MOUSEWHEEL:
            widest = max(len(self.sheet.rows) / 4, 2)
            self.diagram.zoom = min(max(self.diagram.zoom * 1.2**event.y, 1), widest)

    def _rewrite(self) -> None:
        try:
            self.sheet.rewrite(self.field.text)
            self.typo, self.complaint, self.diagram = "", "", Diagram()
        except ValueError as error:
            self.typo = str(error)

    def _next_example(self) -> None:
        self.field = Field(EXAMPLES[self._examples_shown % len(EXAMPLES)])
        self._examples_shown += 1
        self._rewrite()

    def _step(self) -> None:
        self.sheet.step()
        self._stepped = time.monotonic()

    def _descend(self) -> None:
        try:
            self.sheet.descend()
            self.complaint = ""
        except ValueError as error:
            self.complaint = str(error)

    def _move(self, name: str, value: float) -> None:
        self.sheet.move(name, round(value, 2))
        self.complaint = ""

    def _slide(self, name: str, reach: float, share: float) -> None:
        self._move(name, reach * (2 * share - 1))

    def _set_rate(self, share: float) -> None:
        self.sheet.rate = float(f"{10 ** (4 * share - 4):.1g}")

    # Drawing

    def draw(self, canvas: Canvas) -> None:
        """Draw everything."""
        canvas.surface.fill(BACKGROUND)
        self.controls.clear()
        page = canvas.area.inset(16)
        main = page.width - SIDE - 12
        blink = time.monotonic() % 1 < 0.6
        self.field.draw(canvas, Area(page.x, page.y, main, 52), RED if self.typo else RAISED, blink)
        self.controls.button(canvas, Area(page.right - SIDE, page.y, SIDE, 52), "Another example", self._next_example)

        top, bottom = page.y + 64, page.bottom - 190
        note = "drag a blue input to change it; scroll to zoom"
        graph = panel(canvas, Area(page.x, top, main, bottom - top), "Graph", note)
        self._graph_pixels = canvas.rect(graph)
        self.diagram.draw(canvas, graph, self.sheet, (time.monotonic() - self._stepped) / TRAVEL)
        self._draw_inputs(canvas, panel(canvas, Area(page.right - SIDE, top, SIDE, bottom - top), "Inputs"))
        self._draw_backward(canvas, Area(page.x, bottom + 12, main, 148))
        self._draw_descent(canvas, Area(page.right - SIDE, bottom + 12, SIDE, 148))

        x = page.x
        hints = ("Enter", "next step"), ("Tab", "all steps"), ("Down", "descend"), ("Ctrl A", "select the text")
        for key, meaning in (*hints, ("Page Down", "another example"), ("Esc", "quit")):
            x = key_hint(canvas, x, page.bottom - 8, key, meaning)

    def _draw_inputs(self, canvas: Canvas, area: Area) -> None:
        variables = list(self.sheet.variables.items())[:MOST_SLIDERS]
        height = min(area.height / max(len(variables), 1), 150)
        for i, (name, value) in enumerate(variables):
            reach = self._reaches.get(name, 5.0)
            reach = self._reaches[name] = reach if abs(value.data) <= reach else min(2 * abs(value.data), 1e300)
            room = Area(area.x, area.y + i * height, area.width, height - 6)
            slider, share = room._replace(height=36), 0.5 + value.data / reach / 2
            self.controls.slider(
                canvas, slider, name[:16], figure(value.data), share, partial(self._slide, name, reach)
            )
            if height > 70:
                self._draw_slope(canvas, Area(room.x, room.y + 40, room.width, room.height - 42), name, reach)

    def _draw_slope(self, canvas: Canvas, area: Area, name: str, reach: float) -> None:
        """The result as a function of one input, and once its gradient is known, the tangent that it stands for."""
        canvas.box(area, TILE, 6)
        variable, result = self.sheet.variables[name], self.sheet.result.data
        points = np.vstack([self.sheet.sweep(name, reach), (variable.data, result)])
        finite = abs(points[:, 1]) < 1e100
        if not finite[-1]:
            return
        low, high = points[finite, 1].min(), points[finite, 1].max()
        plot = area.inset(6, 8)
        scale = np.array([plot.width / (2 * reach), -plot.height / ((high - low) or 1)])
        placed = (np.where(finite[:, None], points, 0) - (0, (low + high) / 2)) * scale + plot.centre
        for piece in np.split(np.arange(len(points) - 1), np.flatnonzero(~finite)):
            canvas.curve(placed[piece[finite[piece]]], GREEN, bold=True)
        canvas.surface.set_clip(canvas.rect(area))
        if self.sheet.finished and not math.isnan(variable.grad):
            angle = math.atan2(variable.grad * float(scale[1]), scale[0])
            tangent = 42 * np.array([math.cos(angle), math.sin(angle)])
            canvas.curve(np.array([placed[-1] - tangent, placed[-1] + tangent]), AMBER, bold=True)
        canvas.disc(tuple(placed[-1]), 4, INK)
        canvas.surface.set_clip(None)

    def _draw_backward(self, canvas: Canvas, area: Area) -> None:
        sheet = self.sheet
        inside = panel(canvas, area, "Backward pass", f"step {sheet.steps} of {len(sheet.operations)}")
        first = Area(inside.right - 130, inside.y + 4, 130, 40)
        self.controls.button(canvas, first, "Start again" if sheet.finished else "Next step", self._step, True, AMBER)
        self.controls.button(
            canvas, first._replace(y=first.y + 48), "All steps", None if sheet.finished else sheet.finish
        )
        warning = self.typo or self.complaint or sheet.trouble()
        canvas.surface.set_clip(canvas.rect(inside._replace(width=inside.width - 140)))
        for line, text in enumerate(explain(sheet)):
            canvas.text(text, (inside.x, inside.y + 12 + 23 * line), 15, AMBER if line and sheet.steps else INK)
        canvas.text(warning[:1].upper() + warning[1:], (inside.x, inside.bottom - 10), 13, RED)
        canvas.surface.set_clip(None)

    def _draw_descent(self, canvas: Canvas, area: Area) -> None:
        sheet = self.sheet
        inside = panel(canvas, area, "Descent", f"{sheet.result.label[:8]} = {figure(sheet.result.data)}")
        share = (math.log10(sheet.rate) + 4) / 4
        self.controls.slider(canvas, inside._replace(height=36), "step size", f"{sheet.rate:g}", share, self._set_rate)
        self.controls.button(canvas, Area(inside.x, inside.y + 52, 96, 40), "Descend", self._descend, True, GREEN)
        plot, trail = Area(inside.x + 108, inside.y + 52, inside.width - 108, 40), np.clip(sheet.trail, -1e100, 1e100)
        if len(trail) > 1:
            ys = plot.bottom - plot.height * (trail - trail.min()) / (np.ptp(trail) or 1)
            canvas.curve(np.column_stack([np.linspace(plot.x, plot.right, len(trail)), ys]), GREEN, bold=True)
            canvas.disc((plot.right, ys[-1]), 3, INK)
        else:
            canvas.text("moves inputs downhill", (plot.x, plot.centre[1]), 12, MUTED)


def explain(sheet: Sheet) -> list[str]:
    """The latest step of the backward pass, in words."""
    result = sheet.result.label
    if not sheet.steps:
        return [
            f"Forward, left to right, {result} comes to {figure(sheet.result.data)}. Its own gradient is 1.",
            "Each step hands one node's gradient back to its inputs, multiplied by the local slope.",
        ]
    row = sheet.rows[sheet.operations[sheet.steps - 1]]
    gradient = figure(row.source.grad)
    return [f"{row.name} = {row.formula} has the gradient {gradient}, so by the chain rule:"] + [
        f"{sheet.rows[flow.target].name} receives {gradient} × {figure(flow.slope)} = {figure(flow.share)}"
        for flow in sheet.latest()
    ]


def show(sheet: Sheet) -> None:
    """Open the window, and return when it is closed."""
    if not has_display():
        raise ValueError("there is no display to open a window on; leave out --window to print the graph")
    playground, clock = Playground(sheet), pygame.time.Clock()
    with open_window("pocketrl grad", SIZE):
        pygame.key.set_repeat(350, 35)
        pygame.key.start_text_input()
        while playground.open:
            playground.draw(window_canvas(SIZE))
            pygame.display.flip()
            clock.tick(60)
            for event in pygame.event.get():
                playground.handle(event)
