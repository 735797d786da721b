"""Whatever Python state changes, a compiled function gives the eager result or says why it can't."""

import collections
import datetime
import enum
import functools
import itertools
import os
import sys
import time
import types
import typing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from pocketautograd import Program, Tensor, jit, nn, zeros
from pocketautograd.compiler.backends import native
from pocketautograd.compiler.frontend.trace import Tracer

CASES = {}


def case(make):
    """`make()` returns a function that reads the number 1, and one that turns that number into 2."""
    CASES[make.__name__] = make


def module(source, name="elsewhere"):
    made = types.ModuleType(name)
    exec(source, vars(made))
    return made


def setter(owner, name, value=2.0):
    return lambda: setattr(owner, name, value)


@case
def class_attribute():
    class Config:
        gain = 1.0

    config = Config()
    return lambda: config.gain, setter(Config, "gain")


@case
def annotated_class_attribute():
    class Config:
        gain: float = 1.0
        unused: os.PathLike

    return lambda: Config().gain, setter(Config, "gain")


@case
def generics_and_aliases():
    made = module("type Gain = float\ndef read[T, *Ts, **P](): return typing.cast((T, Ts, P, Gain), gain)")
    vars(made).update(typing=typing, gain=1.0)
    return made.read, lambda: exec("type Gain = int\ngain = 2.0", vars(made))


@case
def dataclass_that_is_made_and_has_a_path_and_a_date():
    @dataclass
    class Config:
        gain: float
        log: Path = Path("log")
        day: datetime.date = datetime.date(2020, 1, 1)

    config = Config(1.0)
    return lambda: Config(config.gain).gain, setter(config, "gain")


if sys.version_info >= (3, 15):

    @case
    def frozen_dict():
        made = module("table = frozendict(gains=[1.0])")
        return lambda: made.table["gains"][0], lambda: made.table["gains"].insert(0, 2.0)

    @case
    def lazy_import():
        sys.modules["lazy_config"] = config = module("gain = 1.0", "lazy_config")
        return module("lazy import lazy_config\ndef read(): return lazy_config.gain").read, setter(config, "gain")


@case
def shadowing_instance_attribute():
    config = type("Config", (), {"gain": 1.0})()
    return lambda: config.gain, setter(config, "gain")


@case
def shadowing_subclass_attribute():
    kind = type("Child", (type("Base", (), {"gain": 1.0}),), {})
    return lambda: kind.gain, setter(kind, "gain")


@case
def module_attribute():
    config = module("GAIN = 1.0")
    return lambda: config.GAIN, setter(config, "GAIN")


@case
def helper_in_another_file():
    other = module("GAIN = 1.0\ndef inner(): return GAIN\ndef helper(): return inner()")
    helper = other.helper
    return lambda: helper(), setter(other, "GAIN")


@case
def import_inside_the_function():
    sys.modules["guarded_config"] = config = module("GAIN = 1.0", "guarded_config")

    def read():
        from guarded_config import GAIN

        return GAIN

    return read, setter(config, "GAIN")


@case
def a_property():
    config = type("Config", (), {"gain": property(lambda self: self._hidden)})()
    config._hidden = 1.0
    return lambda: config.gain, setter(config, "_hidden")


@case
def slots():
    config = dataclass(slots=True)(type("Config", (), {"__annotations__": {"gain": float}}))(1.0)
    return lambda: config.gain, setter(config, "gain")


@case
def computed_name():
    config = type("Config", (), {})()
    config.gain7 = 1.0
    return lambda: getattr(config, f"gain{3 + 4}"), setter(config, "gain7")


@case
def absent_attribute():
    config = type("Config", (), {})()
    return lambda: getattr(config, "gain", 1.0), setter(config, "gain")


@case
def dict_by_number():
    table = {0: 1.0}
    return lambda: table[0], lambda: table.update({0: 2.0})


@case
def dict_values():
    table = {"a": 1.0}
    return lambda: sum(table.values()), lambda: table.update(b=1.0)


@case
def dict_get():
    table = collections.OrderedDict()
    return lambda: table.get(("a", 1), 1.0), lambda: table.update({("a", 1): 2.0})


@case
def library_container():
    table = collections.ChainMap({"a": 1.0})
    return lambda: table["a"], lambda: table.update(a=2.0)


@case
def long_list():
    items = [0.0] * 5000 + [1.0]
    return lambda: items[-1], lambda: items.__setitem__(-1, 2.0)


@case
def set_and_deque():
    items = collections.deque([{1}])
    return lambda: float(len(items[0])), lambda: items[0].add(5)


@case
def default_argument():
    def read(gains=[1.0]):  # noqa: B006
        return gains[0]

    return read, lambda: read.__defaults__[0].__setitem__(0, 2.0)


@case
def function_attribute():
    def read():
        return read.gain

    read.gain = 1.0
    return read, setter(read, "gain")


@case
def argument_of_a_partial():
    read = functools.partial(lambda config: config.gain, types.SimpleNamespace(gain=1.0))
    return read, setter(read.args[0], "gain")


@case
def layer_in_a_dict():
    layers = {("out", 0): nn.LeakyReLU(-1.0)}
    return lambda: layers["out", 0](Tensor(-1.0)), setter(layers["out", 0], "negative_slope", -2.0)


@case
def reshaped_array():
    table = np.ones(5000, np.float32)
    return lambda: Tensor(table.reshape(50, 100))[31, 7], lambda: table.__setitem__(3107, 2)


@case
def an_enum():
    mode = enum.Enum("Mode", {"SLOW": 1.0, "FAST": 2.0})
    config = types.SimpleNamespace(mode=mode.SLOW)
    return lambda: config.mode.value, setter(config, "mode", mode.FAST)


@case
def special_method():
    table = type("Table", (), {"__getitem__": lambda self, key: self.held})()
    table.held = 1.0
    return lambda: table[0], setter(table, "held")


@case
def object_written_in_c():
    data = bytearray([1])
    return lambda: float(data[0]), lambda: data.__setitem__(0, 2)


def written(name, setup, expression, change):
    def make():
        made = module(f"{setup}\nread = lambda: {expression}\ndef change():\n global G; {change}")
        return made.read, made.change

    CASES[name] = make


SINGLETON = """class One(type):
    made = {}
    def __call__(cls): return One.made.get(cls) or One.made.setdefault(cls, super().__call__())
class Config(metaclass=One): gain = 1.0
Config()"""
MODULE = "import operator, types\nm = types.ModuleType('m'); m.gain = 1.0"
written("singleton", SINGLETON, "Config().gain", "Config().gain = 2.0")
written("later_module_attribute", MODULE, "getattr(m, 'late', 1.0)", "m.late = 2.0")
written("module_getattr", f"{MODULE}; G = 1.0; m.__getattr__ = lambda _: G", "m.other", "G = 2.0")
written("attrgetter", f"{MODULE}; get = operator.attrgetter('gain')", "get(m)", "m.gain = 2.0")
written("format_string", MODULE, "float('{0.gain}'.format(m))", "m.gain = 2.0")
written("record", "import numpy as np; row = np.ones(2, [('g', 'f4')])[0]", "float(row['g'])", "row['g'] = 2")
written("ufunc", "import numpy as np; G = 1.0; f = np.frompyfunc(lambda _: G, 1, 1)", "f(0)", "G = 2.0")
written("class_swap", "class A: g = 1.0\nclass B: g = 2.0\na = A()", "a.g", "a.__class__ = B")
written("logger", "import logging; log = logging.Logger('own', 1)", "log.level", "log.setLevel(2)")
written("dotted_dict", "class D(dict): __getattr__ = dict.__getitem__\nd = D(g=1.0)", "d.g", "d['g'] = 2.0")


@pytest.fixture
def traces(monkeypatch):
    """A list with an entry for each trace."""
    made, start = [], Tracer.__init__
    monkeypatch.setattr(Tracer, "__init__", lambda self, **options: made.append(1) or start(self, **options))
    return made


@pytest.mark.parametrize("name", CASES)
def test_a_change_is_followed_and_no_change_is_no_new_trace(name, traces):
    read, change = CASES[name]()
    out, scaled = zeros(()), jit(lambda x: x * read())
    program = Program(lambda out: [out.assign(read())].clear(), out=out)
    for expected in (1, 2):
        for _ in range(2):
            traces.clear()
            program()
            assert (scaled(Tensor(1.0)).item(), out.item()) == (expected, expected)
        assert not traces
        change()


def test_what_cannot_be_compared_is_traced_each_time_with_a_warning(tmp_path, monkeypatch):
    large = np.ones(3_000_000, np.float32)
    for read, change in [
        (lambda: float((tmp_path / "gain").read_text()), lambda: (tmp_path / "gain").write_text("2")),
        (lambda: float(os.environ["GAIN"]), lambda: monkeypatch.setenv("GAIN", "2")),
        (lambda: float(large[-1]), lambda: large.fill(2)),
    ]:
        (tmp_path / "gain").write_text("1")
        monkeypatch.setenv("GAIN", "1")
        scaled = jit(lambda x, read=read: x * read())
        assert scaled(Tensor(1.0)).item() == 1
        change()
        with pytest.warns(UserWarning, match="traced at each call"):
            assert scaled(Tensor(1.0)).item() == 2


def test_python_that_changes_its_own_results_is_refused():
    state, numbers, log = {"t": 0}, itertools.count(), []
    holder = types.SimpleNamespace(calls=0)

    def rarely(x):
        holder.calls += 1
        return x * (holder.calls % 10 == 0)

    for function in (
        lambda x: x * (state.update(t=state["t"] + 1) or state["t"]),
        lambda x: x * next(numbers),
        lambda x: x * (time.perf_counter_ns() % 10**6),
        lambda x: x * (log.append(1) or len(log) > 10),
        rarely,
    ):
        with pytest.raises(RuntimeError, match="under jit"):
            jit(function)(Tensor(1.0))
    assert (state, log, holder.calls) == ({"t": 0}, [], 0)


def test_state_that_the_code_does_not_name_costs_no_trace(traces, monkeypatch):
    model = nn.Linear(1, 1, seed=0)
    model.losses = []
    step = jit(lambda x: model(x).sum() + len(model.parameters()))
    for number in range(3):
        model.losses.append(number)
        monkeypatch.setitem(globals(), "sum", number)  # a global that is named like a method
        step(zeros((1, 1)))
    assert len(traces) == 1


def test_a_program_whose_numbers_keep_changing_compiles_twice(monkeypatch):
    compiled, assemble = [], native.assemble
    monkeypatch.setattr(native, "assemble", lambda *args: compiled.append(1) or assemble(*args))
    config, x = types.SimpleNamespace(gain=0.125, table=np.float32([3, 4, 5])), zeros(3)
    inner = Program(lambda x: x * config.gain + config.table, x=zeros(3))
    assert inner.traced.results is not None

    def body():
        x.assign(inner.inline(x=x * 0 + 8))

    outer = Program(body, [])
    for turn in range(6):
        config.gain, config.table[1] = 0.125 + turn, 4 + (turn > 3)
        if inner.refresh():
            outer = Program(body, [])
        outer()
        assert x.tolist() == (8 * config.gain + config.table).tolist()
    assert len(compiled) == 2
