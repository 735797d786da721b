import math

import pygame
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pocketdemos.playground import window
from pocketdemos.playground.command import grad
from pocketdemos.playground.diagram import arrange
from pocketdemos.playground.expression import FUNCTIONS, Expression
from pocketdemos.playground.sheet import Sheet, with_defaults
from pocketdemos.screen import window_canvas

WORKED = "(w*x + b - 10)**2"


def printed(capsys, *arguments, **options):
    grad(*arguments, **options)
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]


def test_the_command_prints_every_value_and_gradient(capsys):
    assert printed(capsys, WORKED, "x=2", "w=3", "b=1")[1:] == [
        *["w 3 -12", "x 2 -18", "v1 = w * x 6 -6", "b 1 -6", "v2 = v1 + b 7 -6", "v3 = v2 - 10 -3 -6"],
        *["f = v3 ** 2 9 1", "", "f = 9", "df/dw = -12", "df/dx = -18", "df/db = -6"],
    ]
    assert printed(capsys, "x*x", "x=2", dot=True)[0] == "digraph {"


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        (["−x² × 2^2", "x=−3"], "df/dx = 24"),
        ([" sin(pi * x)\n", "x = 1"], "df/dx = -3.14159"),
        (["e * f", "e=2", "f=5"], "df_/de = 5"),
        (["µ * 2", "µ=1"], "f = 2"),
        (["9**9**9**9"], "v2 = 9 ** v1 is infinite, or too large for a float."),
        (["log(x)", "x=-1"], "f = log(x) is undefined."),
        (["x + 1", "x=1", "y=2"], "The expression doesn't use y."),
    ],
)
def test_what_people_type(capsys, arguments, line):
    assert line in printed(capsys, *arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "give an expression"),
        (["--windw"], "unknown option --windw"),
        (["weight * 2", "wieght=1"], "'weight' has no value.*Did you mean 'wieght'"),
        (["tahn(1)"], "unknown function 'tahn'. Did you mean 'tan"),
        (["2x", "x=1"], r"write 2\*x"),
        (["(1 + 2"], "never closed"),
        (["1 # + 2"], "'#'"),
        (["log(8, 2)"], "one argument"),
        (["x", "x=one"], "finite number"),
        (["x", "x=1", "x=2"], "twice"),
        (["x", "+", "1"], "in quotes"),
        (["1e999"], "too large"),
        (["(" * 400 + "1" + ")" * 400], "nested"),
        (["-" * 900 + "1"], "limit is 200|nested"),
        (["(" * 1_000_000], "limit is 1,000"),
        (["(1).__class__"], "can't use"),
        (["[x for x in 'ab']"], "can't use"),
    ],
)
def test_mistakes_get_one_short_line(arguments, message):
    with pytest.raises(ValueError, match=message) as error:
        grad(*arguments)
    assert len(str(error.value)) < 160


def test_an_expression_is_never_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for text in "open('made', 'w')", "sin(__import__('os').mkdir('made'))":
        with pytest.raises(ValueError, match=r"unknown function|can't use"):
            grad(text)
    assert not list(tmp_path.iterdir())


TOKENS = [*"xy()+-*/^.,=<'[]_ \n\0\\", "**", "1", "0", "1e308", "9**9", "1j", "True", "if", "lambda", "sin(", "log("]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(TOKENS) | st.text(max_size=1), max_size=12).map("".join))
@pytest.mark.filterwarnings("error")
def test_any_text_is_either_differentiated_or_refused_in_a_line(text):
    try:
        expression = Expression(text)
    except ValueError as error:
        assert "\n" not in str(error)
    else:
        assert Sheet(expression, with_defaults(expression, {})).rows[-1].gradient == "1"


def formulas(atoms, functions, operators):
    return st.recursive(
        st.sampled_from(atoms),
        lambda inner: (
            st.builds("{}({})".format, st.sampled_from(functions), inner)
            | st.builds("({} {} {})".format, inner, st.sampled_from(operators), inner)
        ),
        max_leaves=8,
    )


@settings(max_examples=60)
@given(formulas(["x", "y", "0.5"], ["sin", "cos", "tanh", "-"], ["+", "-", "*"]))
def test_stepping_to_the_end_gives_the_true_gradients(text):
    sheet = Sheet(Expression(text), {"x": 0.7, "y": -1.1})
    while not sheet.finished:
        sheet.step()
    shown = {sheet.rows[number].name: gradient for number, gradient in sheet.gradients().items()}
    above, below = (eval(text, vars(math) | {"x": 0.7 + step, "y": -1.1}) for step in (1e-6, -1e-6))
    assert shown.get("x", 0) == pytest.approx((above - below) / 2e-6, abs=1e-6)
    rects = [pygame.Rect(box) for box in arrange(tuple(row.parents for row in sheet.rows))[0]]
    assert all(len(rect.collidelistall(rects)) == 1 for rect in rects)


class Driver:
    """Works the window through pygame's event queue."""

    def __init__(self, text=WORKED, **inputs):
        self.sheet = Sheet(Expression(text), inputs or {"x": 2, "w": 3, "b": 1})
        self.playground, self.surface = window.Playground(self.sheet), pygame.Surface(window.SIZE)
        self.post(pygame.USEREVENT)

    def post(self, kind, **fields):
        pygame.event.post(pygame.event.Event(kind, **fields))
        for event in pygame.event.get():
            self.playground.handle(event)
        self.playground.draw(window_canvas(window.SIZE, self.surface))

    def key(self, key, mod=0):
        self.post(pygame.KEYDOWN, key=key, mod=mod)

    def retype(self, text):
        self.key(pygame.K_a, pygame.KMOD_LCTRL)
        self.post(pygame.TEXTINPUT, text=text)

    def press(self, pixel):
        self.post(pygame.MOUSEBUTTONDOWN, button=1, pos=pixel)

    def control(self, label):
        return self.playground.controls.targets[label].rect


@pytest.fixture(scope="module")
def driver():
    pygame.display.init()
    yield Driver
    pygame.display.quit()


def test_each_step_uncovers_one_nodes_gradient(driver):
    user = driver()
    user.key(pygame.K_RETURN)
    assert window.explain(user.sheet)[1] == "v3 receives 1 × −6 = −6"
    user.press(user.control("Next step").center)
    assert list(user.sheet.gradients().values()) == [1, -6, -6]
    user.key(pygame.K_TAB)
    assert [user.sheet.gradients()[row] for row in (0, 1)] == [-12, -18]


def test_typing_rebuilds_the_graph_and_a_typo_keeps_the_last_one(driver):
    user = driver()
    user.retype("x*z")
    assert user.sheet.result.data == 2
    user.post(pygame.TEXTINPUT, text="+(")
    assert (user.sheet.result.data, "never closed" in user.playground.typo) == (2, True)
    user.key(pygame.K_BACKSPACE)
    user.post(pygame.TEXTINPUT, text="w")
    user.press((20, 40))
    user.post(pygame.TEXTINPUT, text="-")
    assert (user.playground.field.text, user.sheet.result.data, user.playground.typo) == ("-x*z+w", 1, "")


def test_inputs_follow_the_mouse_on_nodes_and_sliders(driver):
    user = driver()
    node = next((80, y) for y in range(100, 500, 10) if user.playground.diagram.input_at((80, y)) == "x")
    user.press(node)
    user.post(pygame.MOUSEMOTION, pos=(130, node[1]), rel=(50, 0))
    user.post(pygame.MOUSEBUTTONUP, button=1, pos=(130, node[1]))
    assert (user.sheet.inputs["x"], user.sheet.result.data) == (3, 0)
    user.press(user.control("b").midleft)
    assert (user.sheet.inputs["b"], user.sheet.variables["b"].grad) == (-5, -12)


def test_descent_goes_downhill_but_never_into_nan(driver):
    user = driver()
    user.key(pygame.K_DOWN)
    assert user.sheet.inputs == pytest.approx({"x": 2.18, "w": 3.12, "b": 1.06})
    assert user.sheet.trail == pytest.approx([9, (3.12 * 2.18 + 1.06 - 10) ** 2])
    user = driver("log(x)", x=0.01)
    user.key(pygame.K_DOWN)
    assert (user.sheet.inputs["x"], "NaN" in user.playground.complaint) == (0.01, True)


@settings(max_examples=15)
@given(text=formulas(["x", "y", "0", "1e300"], list(FUNCTIONS), ["+", "*", "/", "**"]))
@pytest.mark.filterwarnings("error")
def test_any_graph_can_be_drawn(driver, text):
    user = driver(text, x=-1.0, y=0.0)
    for key in pygame.K_RETURN, pygame.K_DOWN, pygame.K_TAB:
        user.key(key)
    assert user.sheet.finished


def test_the_window_needs_a_display_and_closes_on_escape(monkeypatch):
    with pytest.raises(ValueError, match="no display"):
        grad(window=True)
    monkeypatch.setattr(window, "has_display", lambda: True)
    monkeypatch.setattr(pygame.event, "get", iter([[pygame.event.Event(pygame.KEYDOWN, key=pygame.K_ESCAPE)]]).__next__)
    grad(window=True)
    assert not pygame.display.get_init()
