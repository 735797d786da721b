"""Reads a Minari dataset."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pocketautograd import Tensor
from pocketrl.errors import UsageError, brief
from pocketrl.experience.transitions import Transitions
from pocketrl.imports import extra
from pocketrl.spaces.actions import Actions
from pocketrl.spaces.observations import Observations


def dataset(source: Any) -> Any:
    """`source` if it is a MinariDataset, or else the local one with that id. Nothing is downloaded."""
    minari = extra("minari", "minari")
    if isinstance(source, minari.MinariDataset):
        return source
    if not isinstance(source, str):
        raise UsageError(f"This takes a MinariDataset or its id, not {brief(source)}.")
    try:
        return minari.load_dataset(source)
    except FileNotFoundError:
        raise UsageError(f"Minari has no local dataset {source!r}; fetch it with: minari download {source}") from None
    except (ImportError, ValueError) as error:
        raise UsageError(f"Minari can't read {source!r}: {brief(error)}") from error


def episodes(data: Any, observations: Observations, actions: Actions) -> Iterator[Transitions]:
    """Each episode's steps, unchecked. Masks come from `action_mask` in its infos."""
    for episode in data.iterate_episodes():
        if not (n := len(episode)):
            continue
        obs = np.zeros((n + 1, observations.width), observations.dtype)
        observations.writer(obs)(episode.observations)
        action = np.hstack([np.reshape(leaf.of(episode.actions), (n, -1)) for leaf in actions.leaves])
        mask, given = np.ones((n + 1, actions.mask_width), bool), (episode.infos or {}).get("action_mask")
        if actions.mask_width and given is not None:
            actions.write_mask(mask, given)
        terminated, truncated = np.array(episode.terminations, bool), np.array(episode.truncations, bool)
        truncated[-1] |= not terminated[-1]
        taken = action.reshape(n, *actions.shape).astype(actions.dtype), np.asarray(episode.rewards, np.float32)
        columns = obs[:-1], mask[:-1], *taken, obs[1:], mask[1:], terminated, truncated
        yield Transitions(*(Tensor(x) if x.size else None for x in columns))  # type: ignore[arg-type]
