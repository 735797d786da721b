"""What the window shows and offers that is particular to each world."""

from pocketdemos.exhibits.base import Exhibit
from pocketdemos.exhibits.gridworld import GridWorldExhibit
from pocketdemos.exhibits.physics import CartPoleExhibit, PendulumExhibit
from pocketdemos.exhibits.snake import SnakeExhibit

__all__ = ["EXHIBITS", "Exhibit"]

EXHIBITS: dict[str, type[Exhibit]] = {
    "snake": SnakeExhibit,
    "gridworld": GridWorldExhibit,
    "cartpole": CartPoleExhibit,
    "pendulum": PendulumExhibit,
}
