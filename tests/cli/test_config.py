import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pocketrl.cli.config import Request, config_text, read_config
from pocketrl.cli.flags import declarations
from pocketrl.cli.space import read_space
from pocketrl.cli.values import keywords
from pocketrl.errors import UsageError
from pocketrl.sweep.space import Choice, Range

CLEAN = """\
env = "snake"
steps = 200000
batch_size = 32
lr = 0.0003
hidden = [64, 32]
double = false
[env_args]
size = 8
"""
MEANING = {
    "env": "snake",
    "steps": 200_000,
    "batch_size": 32,
    "lr": 3e-4,
    "hidden": (64, 32),
    "double": False,
    "env_args": {"size": 8},
}


@pytest.fixture
def saved(tmp_path):
    def saved(content):
        (tmp_path / "c.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "c.toml"

    return saved


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("\n", "\r\n"),
        ("\n", "\r"),
        ("\n", "  # why\n\n\t"),
        ("env =", "\ufeffenv ="),
        ("batch_size", "Batch-Size"),
        ("batch_size", "[settings]\nbatch_size"),
        ("env =", "[Train]\nenv ="),
        ("200000", "2e5"),
        ("200000", "200_000"),
        ("200000", '"200k"'),
        ("200000", '"200,000"'),
        ("0.0003", '"3e-4"'),
        ("[64, 32]", '"64, 32"'),
        ("false", '"No"'),
        ("[env_args]", "[Env-Args]"),
        ("[env_args]\nsize = 8", "env_arg = ['size=8']"),
    ],
)
def test_ways_of_writing_the_same_config(saved, old, new):
    assert read_config(saved(CLEAN.replace(old, new))) == MEANING


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"snake"', "snake", "line 1.*env = snake"),
        ('"snake"', "“snake”", "line 1"),
        ("steps =", "steps:", "line 2"),
        ("steps =", "steps\u00a0=", "line 2"),
        ("200000", "200k", "line 2"),
        ("200000", "200.000", "could mean 200000 or 200"),
        ("200000", "true", "steps must be a whole number"),
        ("0.0003", "0,0003", "line 4"),
        ("0.0003", '"0,0003"', "lr must be a finite number"),
        ("0.0003", ".0003", "line 4"),
        ("0.0003", "nan", "lr must be a finite number"),
        ("0.0003", "", "line 4"),
        ("false", "False", "line 6"),
        ("lr =", "lr = 1\nlr =", "line 5"),
        ("lr =", "LR = 1\nlr =", "'lr' is given twice"),
        ("lr =", "learning_rate =", "here it is 'lr'"),
        ("steps", "step", "Did you mean 'steps'"),
        ("lr =", "[dqn]\nlr =", 'agent = "dqn"'),
        ("lr =", 'out = "C:\\new\\table"\nlr =', "single quotes"),
        ("lr =", 'out = "C:\\Users\\me"\nlr =', "line 4"),
        ("size = 8", "size = 2020-01-01", "env_args takes"),
    ],
)
def test_a_config_that_cannot_be_read_says_why(saved, old, new, expected):
    with pytest.raises(UsageError, match=f"c.toml: .*{expected}"):
        read_config(saved(CLEAN.replace(old, new)))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        ("#" * 10_000_000, "limit"),
        ("a." * 30_000 + "a = 1", "dotted key"),
        ("[" + '"=".' * 15_000 + "a]", "dotted key"),
        ("hidden = " + "[" * 30_000, "nested too deeply"),
        ("seed = " + "9" * 60_000, "too many digits"),
        ("seed = 0x" + "f" * 60_000, "too many digits"),
    ],
    ids=range(7),
)
def test_an_outsize_config_is_refused_in_little_memory(saved, content, expected):
    file = saved(content)
    tracemalloc.start()
    try:
        with pytest.raises(UsageError, match=expected):
            read_config(file)
        assert tracemalloc.get_traced_memory()[1] < 20 * 2**20
    finally:
        tracemalloc.stop()


NAMES = st.sampled_from([*declarations(), *Request._fields, "low", "high", "log", "step", "choices", "train", '""'])
ATOMS = st.sampled_from(
    ["0", "-1", "64", "0.5", "1e999", "nan", "true", '""', '"1k"', '"~who/x"', '"²"', '"a=b"', '"\\u0000"', "07:32:00"]
)
VALUES = st.recursive(
    ATOMS,
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(NAMES, inner, max_size=3).map(lambda d: f"{{{', '.join(map(' = '.join, d.items()))}}}")
    ),
    max_leaves=5,
)
LINES = st.lists(st.builds("{} = {}".format, NAMES, VALUES) | st.builds("[{}]".format, NAMES), max_size=3)
DAMAGED = st.builds(
    lambda at, text: CLEAN[:at] + text + CLEAN[at + 1 :], st.integers(0, len(CLEAN)), st.text(max_size=3)
)


@settings(max_examples=200)
@given(content=LINES.map("\n".join) | DAMAGED | st.binary(max_size=30))
def test_any_file_gives_a_result_or_one_line(saved, content):
    for read in read_config, read_space:
        try:
            assert isinstance(read(saved(content)), dict)
        except UsageError as error:
            assert len(str(error).splitlines()) == 1


PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@settings(max_examples=100)
@given(value=PLAIN)
def test_a_written_config_reads_back(saved, value):
    options = MEANING | {"env_args": {"layout": "S.\n.G\n", "other": value}}
    assert read_config(saved(config_text(options))) == options


def test_env_args_are_typed_as_they_look():
    words = ["a=8", "b=0.5", "c=False", "d=none", "e=4x4", "f=(1, 2)", "g=[true]", "h='8'", "max-steps = x=y", "i=..."]
    expected = {"a": 8, "b": 0.5, "c": False, "d": None, "e": "4x4", "f": [1, 2], "g": [True], "h": "8", "i": "..."}
    assert keywords("--env-arg", words) == expected | {"max_steps": "x=y"}
    assert keywords("--env-arg", ["a=print(1)"]) == {"a": "print(1)"}


def test_a_search_space(saved):
    text = """
        [Space]
        lr = {low = 1e-4, high = 1e-2, log = true}
        gamma = {min = 0, max = 1}
        warmup = {low = 0, high = 1e3, step = 100}
        hidden = [[64, 64], "32"]
        double = false
        [batch-size]
        values = [32, 64, 64]
    """
    assert read_space(saved(text)) == {
        "lr": Range(1e-4, 1e-2, log=True),
        "gamma": Range(0, 1),
        "warmup": Range(0, 1000, step=100),
        "hidden": Choice(((64, 64), (32,))),
        "double": Choice((False,)),
        "batch_size": Choice((32, 64)),
    }
    assert type(read_space(saved(text))["gamma"].low) is float


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "names no setting"),
        ("gama = [0.9]", "'gamma'"),
        ("lr = []", "no choices"),
        ("lr = {low = 1}", "one low and one high"),
        ("lr = {low = 1, hihg = 2}", "'high'"),
        ("lr = {low = 2, high = 1}", "below its high"),
        ("lr = {low = 0, high = 1, log = true}", "above 0"),
        ("lr = {low = 0, high = 1, step = 0}", "step of lr"),
        ("hidden = [64, 64]", "choices as lists"),
        ("hidden = {low = 8, high = 64}", "no range"),
    ],
)
def test_a_space_that_cannot_be_searched_says_why(saved, text, expected):
    with pytest.raises(UsageError, match=expected):
        read_space(saved(text))
