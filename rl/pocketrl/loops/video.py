"""Films a policy's episodes, through FFmpeg."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from pocketenvs import Runner, Simulator, SimulatorEnv
from pocketrl.errors import UsageError
from pocketrl.files import atomic
from pocketrl.imports import extra
from pocketrl.loops.versus import Versus

type Play = Callable[[Any, int, int], None]  # runs one episode, given the environment, its number and a step cap

SHORTEST, LONGEST = 5, 120  # seconds
MOST_EPISODES = 20
_EVEN = "pad=ceil(iw/2)*2:ceil(ih/2)*2"  # as these codecs need
_PALETTE = "split[a][b];[a]palettegen=stats_mode=single:reserve_transparent=0[p];[b][p]paletteuse=new=1:dither=none"
FORMATS = {
    ".mp4": ("libx264", "yuv420p", ["-vf", _EVEN, "-crf", "20", "-preset", "veryfast"]),
    ".webm": ("libvpx-vp9", "yuv420p", ["-vf", _EVEN, "-crf", "30", "-b:v", "0", "-deadline", "realtime"]),
    ".gif": ("gif", "pal8", ["-vf", _PALETTE, "-gifflags", "0"]),
}


def film_in(lend: Callable[..., Any], source: Any, args: dict[str, Any], path: str | PathLike[str], play: Play) -> None:
    """Film in the environment that `lend(source, args)` opens. One that has a name is asked for pictures if need be."""
    if Path(path).suffix.lower() not in FORMATS:
        raise UsageError(f"A video's name must end in {' or '.join(FORMATS)}, not {path}.")
    atomic.writable(path)
    for asked in [args, args | {"render_mode": "rgb_array"}] if isinstance(source, str) else [args]:
        with lend(source, asked) as lent:
            if (env := _rendering(lent)) is not None:
                return _film(env, path, play)
    raise UsageError('A video needs an environment that draws pictures; make it with render_mode="rgb_array".')


def _rendering(env: Any) -> gymnasium.Env[Any, Any] | None:
    """`env` as one whose `render` returns pictures, if it can be that without being made again."""
    env = env.simulator if isinstance(env, Runner) else env
    try:
        if isinstance(env, Versus):
            env.draw_simulator()
        env = SimulatorEnv(env, "rgb_array") if isinstance(env, Simulator) else env
    except ValueError as error:
        raise UsageError(str(error)) from None
    if not isinstance(env, gymnasium.Env):
        raise UsageError(f"A video needs a single environment, not a {type(env).__name__}.")
    return env if env.render_mode == "rgb_array" else None


def _film(env: gymnasium.Env[Any, Any], path: str | PathLike[str], play: Play) -> None:
    """Write whole episodes, until they last a few seconds."""
    with tempfile.TemporaryDirectory() as folder:
        with closing(_Camera(env, file := Path(folder, f"video{Path(path).suffix.lower()}"))) as camera:
            for episode in range(MOST_EPISODES):
                camera.rolling = True
                play(camera, episode, max(int(LONGEST * camera.fps) - camera.frames, 1))
                if camera.frames >= SHORTEST * camera.fps:
                    break
        atomic.replace(path, file.read_bytes())


class _Camera(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Writes a frame after each reset and step, while it is `rolling`: until the episode's end."""

    def __init__(self, env: gymnasium.Env[Any, Any], file: Path) -> None:
        super().__init__(env)
        self._ffmpeg, self._file, self.fps = (
            extra("imageio_ffmpeg", "video"),
            file,
            env.metadata.get("render_fps") or 30,
        )
        self._writer: Any = None
        self.frames, self.rolling = 0, False

    def reset(self, **arguments: Any) -> Any:
        answer = self.env.reset(**arguments)
        self._shoot()
        return answer

    def step(self, action: Any) -> Any:
        answer = self.env.step(action)
        self._shoot()
        self.rolling &= not (answer[2] or answer[3])
        return answer

    def close(self) -> None:
        """Finish the file, and leave the environment open."""
        if self._writer is not None:
            self._writer.close()

    def _shoot(self) -> None:
        if not self.rolling:
            return
        frame = np.asarray(self.env.render())
        if frame.dtype != np.uint8 or frame.shape[2:] != (3,) or (self.frames and frame.shape != self._shape):
            raise UsageError(
                f"render() must return uint8 (height, width, 3) of one size, not {frame.dtype} {frame.shape}"
            )
        if self._writer is None:
            self._shape: tuple[int, ...] = frame.shape
            codec, pixels, flags = FORMATS[self._file.suffix]
            options = {"codec": codec, "pix_fmt_out": pixels, "output_params": flags, "quality": None, "fps": self.fps}
            self._writer = self._ffmpeg.write_frames(str(self._file), frame.shape[1::-1], macro_block_size=1, **options)
            self._writer.send(None)
        self._writer.send(np.ascontiguousarray(frame))
        self.frames += 1
