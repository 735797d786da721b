"""What must be true of a transition before it is stored."""

from pocketautograd import Tensor, check
from pocketrl.errors import UsageError
from pocketrl.experience.transitions import Transitions
from pocketrl.spaces.actions import Actions
from pocketrl.spaces.masks import InnerMask
from pocketrl.spaces.observations import Observations


class Validator:
    """Checks packed observations [n, width], masks [n, actions] or None, and the space's own actions."""

    def __init__(self, observations: Observations, actions: Actions) -> None:
        self._observations, self._actions, self.inner_mask = observations, actions, InnerMask(observations, actions)

    def check_state(self, obs: Tensor, mask: Tensor | None) -> Tensor | None:
        """Stop unless an action can be chosen. Returns the legal actions."""
        self._observations.check(obs)
        if (mask := self.inner_mask.joined(obs, mask)) is not None:
            check(self._actions.playable(mask), "the mask leaves no legal action", UsageError)
        return mask

    def check_outcome(self, step: Transitions) -> None:
        """Stop unless what the environment answered can be learned from."""
        check(step.reward.isfinite(), "the reward is NaN or infinite", UsageError)
        self._observations.check(step.next_obs, "next observation")
        if (mask := self.inner_mask.joined(step.next_obs, step.next_mask)) is not None:
            message = "the next mask leaves no legal action, though the episode hasn't terminated"
            check(self._actions.playable(mask) | step.terminated, message, UsageError)

    def check_step(self, step: Transitions) -> None:
        """Stop unless all of a step from outside is sound."""
        self._actions.check(step.action, self.check_state(step.obs, step.mask))
        self.check_outcome(step)

    def coded(self, step: Transitions) -> Transitions:
        """`step` as it is stored: with coded actions, and with any masks inside its observations joined to its own."""
        legal = self.inner_mask.joined
        mask, next_mask = legal(step.obs, step.mask), legal(step.next_obs, step.next_mask)
        return step._replace(action=self._actions.encode(step.action), mask=mask, next_mask=next_mask)
