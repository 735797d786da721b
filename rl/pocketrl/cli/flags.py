"""A flag for every agent setting, made from the settings dataclasses."""

from collections import defaultdict
from dataclasses import Field, field, fields, make_dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from pocketrl.cli import values
from pocketrl.settings import SETTINGS

# Each setting, as each agent that has it declares it.
DECLARED: dict[str, dict[str, "Field[Any]"]] = defaultdict(dict)
for _agent, _settings in SETTINGS.items():
    for _setting in fields(_settings):
        DECLARED[_setting.name][_agent] = _setting
DECLARED = dict(DECLARED)

_READERS = {bool: values.switch, str: values.word, float: values.number, tuple[int, ...]: values.counts}


def setting_type(name: str) -> Any:
    """The type of a setting, which is the same in every agent."""
    return next(iter(DECLARED[name].values())).type


def read_setting(name: str, value: object, label: str | None = None) -> Any:
    """`value`, from a flag or a file, as the setting's type. The agent checks its range."""
    return _READERS.get(setting_type(name), values.count)(label or name, value)


def _help(name: str) -> str:
    declared = DECLARED[name].items()
    text = _by_agent({agent: setting.metadata["help"] for agent, setting in declared}, " ")
    defaults = _by_agent({agent: _as_typed(setting.default) for agent, setting in declared}, "; ")
    return text if defaults == "none" else f"{text} [default: {defaults}]"


def _as_typed(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value).lower()


def _by_agent(texts: dict[str, str], separator: str) -> str:
    """The first agent's text, then each that differs after the names of its agents."""
    agents: dict[str, list[str]] = defaultdict(list)
    for agent, text in texts.items():
        agents[text].append(agent)
    usual, *others = agents
    return separator.join([usual, *(f"{', '.join(agents[other])}: {other}" for other in others)])


def _flags() -> type:
    groups: dict[tuple[str, ...], Group] = {}
    members = []
    for name in sorted(DECLARED, key=lambda name: -len(DECLARED[name])):
        agents, kind = tuple(DECLARED[name]), setting_type(name)
        owners = (
            "every agent (a bundled world has its own defaults)" if agents == tuple(SETTINGS) else ", ".join(agents)
        )
        group = groups.setdefault(agents, Group(f"Settings of {owners}", sort_key=len(groups) + 1))
        many = kind == tuple[int, ...]
        parsed = bool if kind is bool else list[str] if many else str
        metavar = None if kind is bool else "N,N" if many else {str: "NAME", float: "X"}.get(kind, "N")
        flag = Parameter(help=_help(name), group=group, metavar=metavar, consume_multiple=(1, None) if many else None)
        members.append((name, Annotated[parsed | None, flag], field(default=None)))
    flags = make_dataclass("SettingFlags", members, kw_only=True, repr=False, eq=False)
    flags.__module__ = __name__  # It would be `types`, and cyclopts doesn't look inside the standard library's classes.
    return Parameter(name="*")(flags)


if TYPE_CHECKING:

    class SettingFlags:
        """An attribute for each setting: what its flag said, or None."""

else:
    SettingFlags = _flags()
