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
    agents_by_default: dict[str, list[str]] = defaultdict(list)
    for agent, setting in DECLARED[name].items():
        default = setting.default
        agents_by_default[",".join(map(str, default)) if isinstance(default, tuple) else str(default).lower()] += [
            agent
        ]
    usual, *others = agents_by_default
    defaults = "; ".join([usual, *(f"{', '.join(agents_by_default[other])}: {other}" for other in others)])
    text: str = next(iter(DECLARED[name].values())).metadata["help"]
    return text if defaults == "none" else f"{text} [default: {defaults}]"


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
