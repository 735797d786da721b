"""Worlds written once in tensor operations, which run inside compiled training loops and as Gymnasium environments."""

from pocketenvs.arguments import nearest
from pocketenvs.checker import SimulatorError, check_randomness, check_simulator
from pocketenvs.gym_adapters import SimulatorEnv, SimulatorVectorEnv
from pocketenvs.lookup import WORLDS, describe, make_env, make_world, register, to_pettingzoo, world_name
from pocketenvs.runner import Runner, Step
from pocketenvs.simulator import Simulator, State
from pocketenvs.worlds.cartpole import CartPole
from pocketenvs.worlds.connect4 import ConnectFour
from pocketenvs.worlds.gridworld import GridWorld
from pocketenvs.worlds.pendulum import Pendulum
from pocketenvs.worlds.snake import Snake

__all__ = [
    "WORLDS",
    "CartPole",
    "ConnectFour",
    "GridWorld",
    "Pendulum",
    "Runner",
    "Simulator",
    "SimulatorEnv",
    "SimulatorError",
    "SimulatorVectorEnv",
    "Snake",
    "State",
    "Step",
    "check_randomness",
    "check_simulator",
    "describe",
    "make_env",
    "make_world",
    "nearest",
    "to_pettingzoo",
    "world_name",
]

register()
