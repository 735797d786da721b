"""The demo's window: what it holds, and what each key and click does."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import pygame

from pocketdemos import captions
from pocketdemos.exhibits import EXHIBITS, Exhibit
from pocketdemos.keyboard import Keyboard
from pocketdemos.lesson import PACED, SPEEDS, Lesson, Speed
from pocketdemos.screen import wants_to_quit
from pocketdemos.widgets import Controls
from pocketenvs import describe, make_world
from pocketenvs.drawing import Canvas
from pocketrl.cli.outputs import destination, save

MESSAGE_SECONDS = 4.0
SEED_DIGITS = 9
COMPILING = (
    "Compiling the agent and its world to native code",
    "It starts from random weights. The code is cached for next time.",
)


class Window:
    """The state of the demo. A lesson is built on another thread, so that the window answers while it compiles."""

    def __init__(
        self, world: str, arguments: dict[str, Any], agent: str | None, seed: int, steps: int | None = None
    ) -> None:
        self.world, self.agent, self.seed, self.steps = world, agent, seed, steps
        self.arguments: dict[str, dict[str, Any]] = {name: {} for name in EXHIBITS} | {world: arguments}
        self.speed: Speed = PACED
        self.open, self.paused = True, False
        self.typed_seed: str | None = None
        self.controls, self.keyboard = Controls(), Keyboard()
        self.waiting_for = COMPILING  # a heading and a line, shown while there is no exhibit
        self.exhibit: Exhibit | None = None
        self.stage: Canvas | None = None
        """Where the game was last drawn, in the world's units."""
        self.game_rect = pygame.Rect(0, 0, 0, 0)
        self._dragging = False
        self._message, self._message_until = "", 0.0
        self._report: tuple[str, Exhibit | None] = "", None  # of the latest teaching
        self._builder = ThreadPoolExecutor(1)
        self._building: Future[Exhibit] | None = None
        self.restart()

    @property
    def message(self) -> str:
        """What there is to tell the person just now."""
        if time.monotonic() < self._message_until:
            return self._message
        return self.exhibit.lesson.trouble if self.exhibit else ""

    @property
    def agents(self) -> list[str]:
        """The agents that can learn the present world."""
        return ["sac" if self.world == "pendulum" else "dqn", "ppo", "reinforce", "stream"]

    def say(self, message: str, seconds: float = MESSAGE_SECONDS) -> None:
        """Show a message for a few seconds."""
        self._message, self._message_until = message, time.monotonic() + seconds

    def restart(self, **arguments: Any) -> None:
        """Start again from random weights, in the world as it now stands but for `arguments`."""
        self._leave()
        self.arguments[self.world] |= arguments
        name, agent, seed = self.world, self.agent, self.seed
        world = make_world(name, **self.arguments[name])

        def build() -> Exhibit:
            return EXHIBITS[name](Lesson(world, agent, seed, self.steps), self.say, self.restart)

        self._building, self.waiting_for = self._builder.submit(build), COMPILING

    def hand_back(self) -> None:
        """Give the game back to the agent, once it has learned from the person's moves."""
        if (exhibit := self.exhibit) is None:
            return
        exhibit.lesson.set_person(None)
        if not (count := len(exhibit.lesson.moves)):
            return

        def teach() -> Exhibit:
            self._report = exhibit.lesson.imitate(), exhibit
            return exhibit

        self._leave()
        self._building = self._builder.submit(teach)
        self.waiting_for = f"Learning from your {captions.moves(count)}", "It copies them, and trains on from there."

    def choose_world(self, name: str) -> None:
        """Switch to a world, with the agent that suits it best."""
        if name != self.world:
            self._leave()
            self.world, self.agent, self.steps = name, None, None
            self.restart()

    def choose_agent(self, name: str) -> None:
        """Switch to an agent."""
        if name != self.agent:
            self.agent = name
            self.restart()

    def choose_speed(self, speed: Speed) -> None:
        """Go on at a speed."""
        self.speed, self.paused = speed, False
        if self.exhibit:
            self.exhibit.lesson.set_speed(speed)

    def toggle_pause(self) -> None:
        """Stop or resume both the game and the training."""
        self.paused = not self.paused
        if self.exhibit:
            self.exhibit.game.settle()

    def step(self) -> None:
        """Pause, and make a single move."""
        self.paused = True
        if self.exhibit:
            self.exhibit.lesson.step()

    def ask_seed(self) -> None:
        """Let the next keys spell a seed."""
        self.typed_seed = ""
        self.say("Type a seed and press Enter. Enter alone takes the next one.")

    def save(self) -> None:
        """Save the agent under a name that no file has yet."""
        if self.exhibit:
            try:
                save(self.exhibit.lesson.agent, path := destination(None, self.world, ".safetensors")())
            except (OSError, ValueError) as error:
                self.say(f"Not saved: {error}")
            else:
                self.say(f"Saved {path}")
                print(f"Saved {path}. Watch it with: pocketrl play {path}")

    def wait(self) -> Exhibit:
        """Return the exhibit, once it is built."""
        if self._building is not None:
            self.exhibit, self._building = self._building.result(), None
            self.agent = self.exhibit.lesson.agent.name
            self.exhibit.lesson.set_speed(self.speed)
            (report, taught), self._report = self._report, ("", None)
            if taught is self.exhibit:
                self.say(report, 2 * MESSAGE_SECONDS)
        assert self.exhibit is not None
        return self.exhibit

    def advance(self, seconds: float, allowance: float | None) -> None:
        """Let `seconds` pass, training for at most `allowance` seconds."""
        if self._building is not None and self._building.done():
            self.wait()
        if self.exhibit and not self.paused:
            self.exhibit.lesson.study(seconds, allowance)
            self.exhibit.lesson.play(seconds)

    def close(self) -> None:
        """Drop any lesson that is waiting to be built."""
        self._builder.shutdown(wait=False, cancel_futures=True)

    def handle(self, event: pygame.event.Event) -> None:
        """Answer one event."""
        if event.type == pygame.KEYDOWN and self.typed_seed is not None:
            self._type_seed(event, self.typed_seed)
        elif wants_to_quit(event):
            self.open = False
        elif self.keyboard.handle(event):
            self._take_over()
        elif event.type == pygame.KEYDOWN:
            self._press(event.key)
        elif not self.controls.handle(event):
            self._point(event)

    def _press(self, key: int) -> None:
        def following(choices: list[str], current: str | None) -> str:
            return choices[(choices.index(current) + 1) % len(choices) if current in choices else 0]

        actions: dict[int, Callable[[], None]] = {
            pygame.K_SPACE: self.toggle_pause,
            pygame.K_n: self.step,
            pygame.K_r: self.restart,
            pygame.K_e: self.ask_seed,
            pygame.K_s: self.save,
            pygame.K_TAB: lambda: self.choose_world(following(list(EXHIBITS), self.world)),
            pygame.K_a: lambda: self.choose_agent(following(self.agents, self.agent)),
        }
        if key in actions:
            actions[key]()
        elif 0 <= key - pygame.K_1 < len(SPEEDS):
            self.choose_speed(SPEEDS[key - pygame.K_1])
        elif key in (pygame.K_RETURN, pygame.K_KP_ENTER):
            self.hand_back()
        elif self.exhibit:
            self.exhibit.key(key)

    def _take_over(self) -> None:
        if self.exhibit:
            self.exhibit.lesson.set_person(self.keyboard)
            self.paused = False
        else:
            self.keyboard.pressed.clear()

    def _type_seed(self, event: pygame.event.Event, typed: str) -> None:
        letter = getattr(event, "unicode", "") or pygame.key.name(event.key)
        if letter.isdecimal():
            self.typed_seed = (typed + letter)[:SEED_DIGITS]
        elif event.key == pygame.K_BACKSPACE:
            self.typed_seed = typed[:-1]
        elif event.key in (pygame.K_RETURN, pygame.K_KP_ENTER, pygame.K_ESCAPE):
            self.typed_seed, self._message_until = None, 0.0
            if event.key != pygame.K_ESCAPE:
                self.seed = int(typed) if typed else self.seed + 1
                self.restart()

    def _point(self, event: pygame.event.Event) -> None:
        if self.exhibit is None or self.stage is None:
            return
        if event.type == pygame.MOUSEBUTTONDOWN and event.button in (pygame.BUTTON_LEFT, pygame.BUTTON_RIGHT):
            self._dragging = bool(self.game_rect.collidepoint(event.pos))
            if self._dragging:
                self.exhibit.click(self.stage.locate(event.pos), event.button)
        elif event.type == pygame.MOUSEBUTTONUP:
            self._dragging = False
        elif event.type == pygame.MOUSEMOTION and self._dragging:
            moved = event.rel[0] / self.stage.scale, event.rel[1] / self.stage.scale
            self.exhibit.drag(self.stage.locate(event.pos), moved)

    def _leave(self) -> None:
        """Drop the lesson, but keep the edits made to its world."""
        if self.exhibit and (described := describe(self.exhibit.lesson.world)):
            self.arguments[self.world] = described[1]
        if self._building is not None:
            self._building.cancel()
        self.controls.release()
        self.keyboard.pressed.clear()
        self.exhibit, self.stage, self.paused = None, None, False
