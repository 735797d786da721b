"""Find all the Python state that a function can read: through the names in its code, and every container there.

The search errs on one side only. It may find what is never read, and a false alarm costs no more than a new trace.
"""

import builtins
import dis
import gc
import pickle
import re
import sys
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, MappingView
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from types import CodeType, FunctionType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any, Literal, NamedTuple

import numpy as np

from pocketautograd.tensor import Tensor
from pocketautograd.tree import Stateful, tensors_of

# Modules and packages whose code stays as it is, and reads nothing that changes but through its arguments.
TRUSTED = {"pocketautograd"}
VALUES = (type(None), int, float, complex, str, bytes, range, slice, np.number, np.bool_, np.dtype, CodeType)
MISSING = object()

_INERT = {"lock", "RLock", "member_descriptor", "_tuplegetter", "_abc_data"}  # types with nothing to watch
_INERT |= {"TypeVar", "TypeVarTuple", "ParamSpec", "TypeAliasType"}
_BUDGET = 2**23  # bytes to compare at each call; beyond this, tracing again is quicker
_LIVE = (ModuleType, Iterator)
_COLLECTIONS = (list, dict, set, deque, MappingProxyType, MappingView)
# These libraries keep no state but in their objects. The rest of the standard library leads out of the process.
_PURE = {"abc", "argparse", "array", "bisect", "builtins", "cmath", "collections", "contextlib", "copy", "dataclasses"}
_PURE |= {"enum", "fractions", "functools", "heapq", "itertools", "json", "math", "numbers", "numpy", "operator"}
_PURE |= {"random", "re", "reprlib", "statistics", "string", "types", "typing"}
# These libraries' hashable objects never change, and lead out of the process only through the methods that follow.
_CONSTANT = {"pathlib", "datetime", "decimal", "uuid"}
_OUTWARD = {"open", "read_text", "read_bytes", "exists", "is_file", "is_dir", "stat", "lstat", "readlink", "resolve"}
_OUTWARD |= {"glob", "rglob", "iterdir", "walk", "cwd", "absolute", "now", "utcnow", "today"}
_WRITE_ONLY = {"logging", "warnings", "traceback", "pprint"}
_READERS = {"input", "eval", "exec", "globals", "np.load", "np.loadtxt", "np.genfromtxt", "np.fromfile"}
_REFLECTION = {"getattr", "hasattr", "vars", "__dict__", "attrgetter", "methodcaller", "asdict", "astuple"}
_LIFE_CYCLE = {"__init__", "__new__", "__post_init__", "__del__", "__repr__", "__getstate__", "__setstate__"}
_ANNOTATORS = {"__annotate__", "__annotate_func__"}  # a class's deferred annotations, which close over all of it


class Watch(NamedTuple):
    """`value` was `owner[key]`, `getattr(owner, key)`, the result of `key(owner)`, or the members of `owner`."""

    name: str
    how: Literal["item", "attribute", "call", "members"]
    owner: Any
    key: Any
    value: Any = None

    def now(self) -> Any:
        """What `value` would be at present."""
        how, owner = self.how, self.owner
        with suppress(ValueError, KeyError, AttributeError):
            if how == "members":
                return (*owner, *owner.values()) if hasattr(owner, "values") else tuple(owner)
            return self.key(owner) if how == "call" else owner[self.key] if how == "item" else getattr(owner, self.key)
        return MISSING


@lru_cache(4096)
def _names(code: CodeType) -> tuple[set[str], set[str], set[str], Counter[str]]:
    """The globals, attributes and imports in `code`; and for each name, its loads less its stores and appends."""
    found: Any = set(), set(), set(), Counter()
    last = ""
    for instruction in dis.get_instructions(code):
        verb, _, kind = instruction.opname.partition("_")
        if isinstance(name := instruction.argval, CodeType):
            for ours, inner in zip(found, _names(name), strict=True):
                ours.update(inner)
        elif instruction.opname == "MATCH_CLASS" or (isinstance(name, str) and re.search(r"{\w*\.\w", name)):
            found[1].add("getattr")  # a pattern or a format string names attributes too
        elif instruction.opname == "IMPORT_NAME":
            found[2].update((name, name.partition(".")[0]))
        elif kind in ("GLOBAL", "NAME", "DEREF", "ATTR", "METHOD", "SUPER_ATTR", "FROM"):
            if kind != "DEREF":
                found[kind not in ("GLOBAL", "NAME")].add(name)
            if last in ("np", "numpy") and f"np.{name}" in _READERS:
                found[0].add(f"np.{name}")
            found[3][last if name == "append" else name] += -1 if verb == "STORE" or name == "append" else 1
            last = name
    return found  # type: ignore[no-any-return]


def _home(thing: Any) -> str:
    if isinstance(thing, FunctionType | ModuleType):
        return str((thing.__globals__ if isinstance(thing, FunctionType) else vars(thing)).get("__name__"))
    return str(getattr(thing if callable(thing) else None, "__module__", None) or type(thing).__module__)


def _package(thing: Any) -> str:
    return _home(thing).partition(".")[0]


def _is_library(thing: Any) -> bool:
    return (package := _package(thing)) in sys.stdlib_module_names or package == "numpy"


def _is_trusted(thing: Any) -> bool:
    return not TRUSTED.isdisjoint(accumulate(_home(thing).split("."), "{}.{}".format))


def _hides_state(kind: type) -> bool:
    """Whether `kind` is written in C, so that its instances hold more than their attributes."""
    immutable = kind.__flags__ & 1 << 8
    return kind is not object and bool(immutable or type(vars(kind).get("__new__")) is type(len))


def _contents(array: Any) -> Any:
    return array.shape, array.tobytes()


class Reach:
    """What `roots` can reach, as `watches`. `opaque` names something there that can't be compared, if anything."""

    def __init__(self, *roots: Any) -> None:
        self.watches: list[Watch] = []
        self.opaque: str | None = None
        self.iterates = False  # whether that is an iterator, which the code may advance
        self.names: set[str] = set()  # of attributes
        self.reads: Counter[str] = Counter()
        self._seen: dict[Any, Any] = {}
        self._pending = deque(("an argument", root) for root in roots)
        self._unnamed: dict[str, list[tuple[Any, bool]]] = defaultdict(list)
        self._bytes = 0
        self._constant: str | None = None  # the name of a path, a date or the like
        self._offer(
            vars(Tensor), [key for key, x in vars(Tensor).items() if type(x) is FunctionType and not _is_trusted(x)]
        )
        while self._pending and self.opaque is None:
            name, thing = self._pending.popleft()
            if id(thing) not in self._seen and not (isinstance(thing, VALUES) and _is_library(type(thing))):
                self._seen[id(thing)] = thing
                self._visit(name, thing)
        if self.opaque is None and self.names & (_OUTWARD | _REFLECTION):
            self.opaque = self._constant
        self.opaque = "__subclasses__" if "__subclasses__" in self.names else self.opaque

    def _watch(self, name: str, how: Any, owner: Any, key: Any = None) -> None:
        value = Watch(name, how, owner, key).now()
        self.watches.append(Watch(name, how, owner, key, value))
        self._follow(name, value if how == "members" else () if how == "call" else (value,))

    def _follow(self, name: str, things: Iterable[Any]) -> None:
        self._pending.extend((name, thing) for thing in things)

    def _visit(self, name: str, thing: Any) -> None:
        package, library = _package(thing).lstrip("_"), _is_library(thing)
        if package == "logging" and hasattr(type(thing), "getEffectiveLevel"):
            self._watch(name, "call", thing, type(thing).getEffectiveLevel)
        if package in _WRITE_ONLY or type(thing).__name__ in _INERT:
            return
        if package in _CONSTANT and isinstance(thing, Hashable) and not (callable(thing) or isinstance(thing, _LIVE)):
            self._constant = name
        elif isinstance(thing, Iterator) or (library and package not in _PURE):
            self.opaque, self.iterates = name, isinstance(thing, Iterator) and "next" in self.reads
        elif isinstance(thing, Tensor):  # compiled code reads its values afresh
            self._follow(name, [hook.function for hook in thing._hooks])
            self._offer(vars(thing), [key for key in vars(thing) if key != "_data" and not hasattr(Tensor, key)])
            self._classes([kind for kind in type(thing).__mro__ if not _is_trusted(kind)])
        elif isinstance(thing, ModuleType):
            if not library and not _is_trusted(thing):
                self._watch(name, "call", vars(thing), len)
                self._offer(vars(thing), [key for key in vars(thing) if not key.startswith("__")])
                self._offer(vars(thing), vars(thing).keys() & {"__getattr__"}, always=True)
                self._classes(type(thing).__mro__)
        elif isinstance(thing, FunctionType):
            self._follow(name, vars(thing).values()) if library else self._read(thing)  # a decorator's holds the rest
        elif isinstance(thing, type):
            self._classes([] if issubclass(thing, Tensor) and _is_trusted(thing) else thing.__mro__, made=True)
        elif _is_trusted(thing) and hasattr(thing, "_function"):  # compiled on its own
            self._follow(name, [thing._function])
        else:
            self._open(name, thing)

    def _read(self, function: FunctionType) -> None:
        variables, attributes, imports, reads = _names(function.__code__)
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if _is_trusted(function):
            held = (Watch(name, "attribute", cell, "cell_contents").now() for name, cell in cells.items())
            self._follow(
                function.__name__, [x for x in held if not _is_trusted(x) and (callable(x) or not _is_library(x))]
            )
            self._name(attributes - _REFLECTION if function.__name__ != "seed" else set())  # seeding reads no state
            return
        for name in cells.keys() - {"__class__"}:
            self._watch(name, "attribute", cells[name], "cell_contents")
        self.reads.update(reads)
        self._name(attributes | (variables & _REFLECTION))
        self._offer(vars(function), vars(function))
        for key in ("__code__", "__defaults__", "__kwdefaults__"):
            if getattr(function, key):
                self._watch(function.__name__, "attribute", function, key)
        for name in variables:
            value = function.__globals__.get(name, getattr(builtins, name, None))
            fixed = _is_library(value) or _is_trusted(value)
            if fixed and (isinstance(value, ModuleType) or getattr(value, "__name__", None) == name):
                self._follow(name, [value])
            else:
                self._watch(name, "item", function.__globals__, name)
                self._offer(vars(builtins), {name} & vars(builtins).keys(), always=True)
            self.opaque = name if name in _READERS and name not in function.__globals__ else self.opaque
        for name in imports:
            sibling = f"{function.__globals__.get('__package__')}.{name}".rstrip(".")
            self._follow(name, map(sys.modules.get, (name, sibling)))

    def _open(self, name: str, thing: Any) -> None:
        kinds, attributes = type(thing).__mro__, vars(thing) if type(thing).__dictoffset__ else None
        native = next(filter(_hides_state, kinds), None)
        self._name({type(thing).__name__} & _REFLECTION)
        if not _is_library(kinds[0]) and not _is_trusted(kinds[0]):
            self._watch(name, "call", thing, type)
        if isinstance(thing, BaseException):
            self._watch("args", "attribute", thing, "args")
        if isinstance(thing, (np.ndarray, np.generic, memoryview, *_COLLECTIONS)):
            self._bytes += 64 * len(thing) if isinstance(thing, _COLLECTIONS) else thing.nbytes
            if self._bytes > _BUDGET:
                self.opaque = name
            elif isinstance(thing, _COLLECTIONS):
                self._watch(name, "members", thing)
            else:
                self._watch(name, "call", thing, _contents)
                self._follow(name, thing.flat if isinstance(thing, np.ndarray) and thing.dtype.hasobject else ())
        elif native is not None and native is not bytearray and _package(native) in ("builtins", "functools", "types"):
            parts = gc.get_referents(thing)  # of a tuple, method, property, partial and the like
            self._follow(name, [x for x in parts if x is not attributes and not isinstance(x, ModuleType | type)])
        elif native is not None and callable(thing):  # such as a ufunc of a Python function
            self._follow(name, [x for x in gc.get_referents(thing) if callable(x) and not isinstance(x, type)])
        elif native is not None:
            try:
                self._watch(name, "call", thing, pickle.dumps)  # only as a way to compare its state
            except TypeError, pickle.PicklingError:
                self.opaque = name
        for key, slot in (item for kind in kinds if "__slots__" in vars(kind) for item in vars(kind).items()):
            if isinstance(slot, MemberDescriptorType):
                self._watch(key, "attribute", thing, key)
        if attributes is not None:
            self._watch(name, "call", attributes, len)
            # A library's methods aren't read, so they may use any attribute; and so may the tree walker.
            unread = any(_is_library(kind) and any(map(callable, vars(kind).values())) for kind in kinds[:-1])
            for key, value in list(attributes.items()):
                self._offer(attributes, [key], always=unread or bool(isinstance(thing, Stateful) and tensors_of(value)))
        self._classes(kinds)

    def _classes(self, kinds: Iterable[type], *, made: bool = False) -> None:
        """Watch the methods and attributes of `kinds`, and their constructors too if instances may be `made`."""
        for kind in kinds:
            if not _is_library(kind) and (kind, made) not in self._seen:
                self._seen[kind, made] = space = vars(kind)
                if not (trusted := _is_trusted(kind)):
                    self._watch(kind.__name__, "call", space, len)
                    self._classes(type(kind).__mro__)
                special = [key for key in space if key.startswith("__") and (made or key not in _LIFE_CYCLE)]
                special = [key for key in special if key == "__call__" or not (trusted or key in _ANNOTATORS)]
                self._offer(space, [key for key in special if callable(space[key])], always=True, reflected=not trusted)
                self._offer(space, [key for key in space if not key.startswith("__")], reflected=not trusted)

    def _offer(self, space: Any, keys: Iterable[str], *, always: bool = False, reflected: bool = True) -> None:
        """Watch these attributes once any code that is reached names them, or may work out their names."""
        for key in keys:
            if always or key in self.names or (reflected and self.names & _REFLECTION):
                fixed = not reflected and isinstance(space[key], FunctionType | property)
                self._follow(key, [space[key]]) if fixed else self._watch(key, "item", space, key)
            else:
                self._unnamed[key].append((space, reflected))

    def _name(self, names: set[str]) -> None:
        new = names - self.names
        self.names |= new
        for key in list(self._unnamed) if new & _REFLECTION else new:
            for space, reflected in self._unnamed.pop(key, ()):
                self._offer(space, [key], reflected=reflected)
