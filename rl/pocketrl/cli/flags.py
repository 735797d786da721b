"""A flag for every setting, of the bundled agents and of the user's own."""

from collections import defaultdict
from dataclasses import field, make_dataclass
from typing import Annotated, Any

from cyclopts import Group, Parameter

from pocketrl.cli import values
from pocketrl.cli.options import own_name
from pocketrl.settings import Declared, bundled, declared

Declarations = dict[str, dict[str, Declared]]
"""Each setting, as each agent that has it declares it."""

_READERS = {"bool": values.switch, "str": values.word, "float": values.number, "int": values.count}
_READERS |= {"ints": values.counts, "data": values.data}


def declarations(agent: str | None = None) -> Declarations:
    """The settings of the bundled agents or, if `agent` is `module:Name`, of that one."""
    agents, found = bundled(), defaultdict[str, dict[str, Declared]](dict)
    if agent is not None and ":" in agent:
        from pocketrl.agents import agent_class

        agents = {agent: declared(agent_class(own_name(agent)).algorithm.Settings)}
    for owner, settings in agents.items():
        for name, declaration in settings.items():
            found[name][owner] = declaration
    return dict(found)


def kind_of(name: str, known: Declarations) -> str:
    """The kind of a setting, which is the same in every agent."""
    return next(iter(known[name].values())).kind


def read_setting(name: str, value: object, known: Declarations, label: str | None = None) -> Any:
    """`value`, from a flag or a file, as the setting's type. The agent checks its range."""
    return _READERS[kind_of(name, known)](label or name, value)


def _help(declared: dict[str, Declared]) -> str:
    text = _by_agent({agent: setting.help for agent, setting in declared.items()}, " ")
    defaults = _by_agent({agent: _as_typed(setting.default) for agent, setting in declared.items()}, "; ")
    return text if defaults == "none" else f"{text} [default: {defaults}]"


def _as_typed(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value).lower()


def _by_agent(texts: dict[str, str], separator: str) -> str:
    """The first agent's text, then each that differs after the names of its agents."""
    agents: dict[str, list[str]] = defaultdict(list)
    for agent, text in texts.items():
        agents[text].append(agent)
    usual, *others = agents
    return separator.join([usual, *(f"{', '.join(agents[other])}: {other}" for other in others)])


def setting_flags(known: Declarations) -> Any:
    """A dataclass with an attribute for each setting: what its flag said, or None."""
    groups: dict[tuple[str, ...], Group] = {}
    members = []
    for name in sorted(known, key=lambda name: -len(known[name])):
        agents, kind = tuple(known[name]), kind_of(name, known)
        everyone = "every agent (a bundled world has its own defaults)" * (agents == tuple(bundled()))
        group = groups.setdefault(
            agents, Group(f"Settings of {everyone or ', '.join(agents)}", sort_key=len(groups) + 1)
        )
        parsed = {"bool": bool, "ints": list[str]}.get(kind, str)
        metavar = {"bool": None, "ints": "N,N", "str": "NAME", "int": "N"}.get(kind, "X")
        many = (1, None) if kind == "ints" else None
        flag = Parameter(help=_help(known[name]), group=group, metavar=metavar, consume_multiple=many)
        members.append((name, Annotated[parsed | None, flag], field(default=None)))
    flags = make_dataclass("SettingFlags", members, kw_only=True, repr=False, eq=False)
    flags.__module__ = __name__  # It would be `types`, and cyclopts doesn't look inside the standard library's classes.
    return Parameter(name="*")(flags)
