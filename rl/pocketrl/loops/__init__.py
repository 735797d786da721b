"""The loops that put an agent to work: in a Simulator, in a Gymnasium environment, or in a game's own."""
