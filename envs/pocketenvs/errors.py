"""What the checks of a simulator raise."""


class SimulatorError(ValueError):
    """A simulator breaks its contract, or differs from the game that it was rewritten from."""
