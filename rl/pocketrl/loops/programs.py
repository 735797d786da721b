"""A loop's tensor functions over a learner, as native calls."""

from collections.abc import Callable, Mapping

from pocketautograd import Program, is_compiling, zeros
from pocketautograd.compiler.frontend.reach import TRUSTED
from pocketautograd.tree import tensors_of
from pocketrl.errors import UsageError
from pocketrl.learner import Learner

TRUSTED.add("pocketrl")

SOLO_SECONDS = 0.03  # a few times what scheduling the threads takes

Functions = Mapping[str, Callable[[], None]]


class Programs(dict[str, Callable[[], None]]):
    """Calls by name, each compiled when it is first looked up. `clear` has them compiled afresh.

    Those that are `acting` run just the policy's network, and those that are `learning` any part of the algorithm.
    """

    def __init__(self, learner: Learner, acting: Functions, learning: Functions) -> None:
        self._learner, self._functions, self._learning = learner, {**acting, **learning}, learning
        self._programs: dict[str, Program] = {}

    def add(self, **acting: Callable[[], None]) -> None:
        """More functions that are `acting`."""
        self._functions |= acting

    def __missing__(self, name: str) -> Callable[[], None]:
        edits, learning = self._learner.edits, name in self._learning

        def body() -> None:
            edits.settle()
            self._functions[name]()

        def careful() -> None:
            edits.follow()
            try:
                program()
            finally:
                if learning:
                    edits.note()

        if learning and edits.own_code and is_compiling():
            _require_all_saved(self._learner)
        self._programs[name] = program = Program(body, edits.roots(learning) if edits.expected else ())
        program.solo_seconds = SOLO_SECONDS
        bare = program.run
        return self.setdefault(name, careful if edits.expected else bare)

    def current(self, name: str) -> Program:
        """To `run` for a stretch during which the user changes nothing. After learning, call `edits.note()`."""
        with self._learner.lock:
            self[name]
            if self._learner.edits.expected:
                self._learner.edits.follow()
                self._programs[name].refresh()
            self._programs[name].run  # noqa: B018
            return self._programs[name]


def _require_all_saved(learner: Learner) -> None:
    width, obs = learner.actions.mask_width, zeros((1, learner.observations.width), learner.observations.dtype)

    def learn() -> None:
        learner.choose(obs, ~zeros((1, width), bool) if width else None, learner.stream.memory)
        learner.improve(logging=False)

    saved = set(map(id, tensors_of([learner, learner.algorithm.settings]).values()))
    if lost := [tensor for tensor in Program(learn, ()).traced.written if id(tensor) not in saved]:
        raise UsageError(
            f"{type(learner.algorithm).__name__} changes a tensor of shape {lost[0].shape} that can't be saved; "
            "keep it in an attribute, in a list, dict or dataclass there, or in an nn.Module."
        )
