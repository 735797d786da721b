"""Turns frames into a GIF."""

import os
from pathlib import Path
from typing import Any

import pygame

MAX_FRAMES = 900
PALETTE_FRAMES = 6
EXACT_COLOURS = 64
LEVELS = [min(level + 2, 255) & ~3 for level in range(256)] * 3  # Pillow looks a colour up by its top six bits.


class Recorder:
    """Collects frames, at most `width` pixels wide, for a looping GIF. A bad path is refused before any is drawn."""

    def __init__(self, path: Path, fps: float = 12.5, width: int = 800) -> None:
        try:
            from PIL import Image
        except ImportError:
            raise ValueError("Recording needs Pillow: pip install 'pocketrl[record]'") from None
        if path.suffix.lower() != ".gif":
            raise ValueError(f"A recording is a GIF, so its name must end in .gif, not {str(path)!r}.")
        if path.is_dir() or not os.access(path.parent, os.W_OK):
            raise ValueError(f"Cannot write {str(path)!r}: its folder must exist and be writable.")
        self.path, self.fps, self.width = path, fps, width
        self._frames: list[Image.Image] = []

    @property
    def full(self) -> bool:
        """Whether the recording has reached `MAX_FRAMES`, after which frames are dropped."""
        return len(self._frames) >= MAX_FRAMES

    @property
    def seconds(self) -> float:
        """How long the recording is."""
        return len(self._frames) / self.fps

    @property
    def note(self) -> str:
        """What to add to the news of a recording, if it was cut short."""
        return f", cut at its limit of {self.seconds:.0f} s" if self.full else ""

    def frames(self, seconds: float) -> range:
        """The numbers of the frames in `seconds`: at least one, and no more than it holds."""
        return range(min(max(round(seconds * self.fps), 1), MAX_FRAMES))

    def add(self, surface: pygame.Surface) -> None:
        """Append a frame, scaled to the size of the first."""
        from PIL import Image

        if self.full:
            return
        frame = Image.frombytes("RGB", surface.get_size(), pygame.image.tobytes(surface, "RGB"))
        shrink = min(self.width / frame.width, 1)
        size = self._frames[0].size if self._frames else (round(frame.width * shrink), round(frame.height * shrink))
        self._frames.append(frame.resize(size, Image.Resampling.BOX).point(LEVELS))

    def save(self) -> None:
        """Write the GIF, if there are frames. One palette for all keeps still parts still, and the file small."""
        from PIL import Image

        if not self._frames:
            return
        samples = self._frames[:: -max(len(self._frames) // PALETTE_FRAMES, 1)]
        width, height = samples[0].size
        sheet = Image.new("RGB", (width, height * len(samples)))
        for i, sample in enumerate(samples):
            sheet.paste(sample, (0, i * height))
        # The commonest colours exactly, so that flat areas keep their shade; the others spread over what is left.
        counts: Any = sheet.getcolors(sheet.width * sheet.height)
        common = [level for _, colour in sorted(counts, reverse=True)[:EXACT_COLOURS] for level in colour]
        palette = sheet.quantize(255 - EXACT_COLOURS, Image.Quantize.MAXCOVERAGE)
        palette.putpalette(common + (palette.getpalette() or []))
        first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in self._frames)
        first.save(self.path, save_all=True, append_images=rest, duration=round(1000 / self.fps), loop=0)
