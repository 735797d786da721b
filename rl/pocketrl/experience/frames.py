"""A replay buffer for large observations, which stores each one once."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pocketautograd import Generator, Tensor, loop, maximum, when, zeros
from pocketautograd.dtypes import Array
from pocketrl import limits
from pocketrl.experience.replay import Replay
from pocketrl.experience.table import Column, Packing
from pocketrl.experience.transitions import Streams, Transitions, counter


class FrameReplay(Replay):
    """Observations lie in a ring, and a transition holds the serial numbers of its `frames`, the next one last.

    An episode's first observation takes a place too, so the ring runs out a little before the rows do: the oldest
    transitions then expire. A frame is shared only with recent ones, and only if it is equal.
    """

    def __init__(
        self, capacity: int, columns: Mapping[str, Column], packing: Packing, streams: int, prioritized: bool
    ) -> None:
        count = packing.frames + 1
        own = {"frames": Column(np.int64, (count,)), "born": Column(np.int64)}
        super().__init__(capacity, {**columns, **own}, packing, prioritized, ())
        self._reach = max(2 * streams * count, capacity // 64)
        self._size = self._reach + max(capacity, streams * count)
        self.row_bytes += packing.frame_bytes
        limits.require(self._size * packing.frame_bytes, limits.MEMORY_BYTES, "The frames take {} bytes", "store fewer")
        self.rings = [zeros((self._size, span.stop - span.start), dtype) for span, dtype in packing.segments]
        self.written, self.expired = counter(), counter()

    def members(self) -> dict[str, Any]:
        return super().members() | {"ring": self.rings, "written": self.written, "expired": self.expired}

    def observations(self, name: str, rows: Tensor | slice) -> Tensor:
        serials = self["frames"][rows]
        places = (serials[:, :-1] if name == "obs" else serials[:, 1:]) % self._size
        return self.packing.unpacked([ring[places] for ring in self.rings])

    def store(self, step: Transitions, streams: Streams) -> Tensor:
        born, frames = self.written.detach(), self.packing.frames
        rows, seen, reached = (
            super().store(step, streams),
            self.packing.packed(step.obs),
            self.packing.packed(step.next_obs),
        )
        self["born"][rows] = born

        def append(frame: list[Tensor], row: Tensor, k: Tensor | int) -> None:
            for ring, part in zip(self.rings, frame, strict=True):
                ring[self.written % self._size] = part
            self["frames"][row, k] = self.written
            self.written += 1

        def holds(serial: Tensor, frame: list[Tensor]) -> Tensor:
            found = (serial >= born - self._reach) & (serial < self.written)
            for ring, part in zip(self.rings, frame, strict=True):
                found = found & (ring[serial % self._size] == part).all()
            return found

        def keep(i: Tensor) -> None:
            def place(k: Tensor) -> None:
                frame, known, repeated = [part[i, k] for part in seen], streams.frames[i, k], self.written - 1
                self["frames"][rows[i], k] = known

                def anew() -> None:
                    self["frames"][rows[i], k] = repeated
                    when(~holds(repeated, frame), lambda: append(frame, rows[i], k))

                when(~holds(known, frame), anew)

            loop(frames, place)
            append([part[i, frames - 1] for part in reached], rows[i], frames)
            streams.frames[i] = self["frames"][rows[i]][1:]

        loop(len(rows), lambda i: when(rows[i] > 0, lambda: keep(i)))
        self._expire()
        return rows

    def _expire(self) -> None:
        def drop(_: Tensor) -> Tensor:
            row = self.expired % self.capacity + 1
            lost = (self.expired < self.count) & (self["born"][row] - self._reach < self.written - self._size)
            if self.priorities is not None:
                when(lost, lambda: self.priorities.forget(row.reshape(1)))  # type: ignore[union-attr]
            self.expired += lost
            return ~lost

        self.expired.assign(maximum(self.expired, self.count - self.capacity))
        loop(self.capacity, drop)

    def uniform_rows(self, rng: Generator) -> Tensor:
        return (self.expired + rng.integers(self.held(), self.batch_size)) % self.capacity + 1

    def held(self) -> Tensor:
        return self.count - self.expired

    def clear(self) -> None:
        super().clear()
        self.written.assign(0)
        self.expired.assign(0)

    def arrays(self) -> dict[str, Array]:
        arrays = super().arrays()
        return arrays | {f"ring.{i}": ring.data[: int(self.written)] for i, ring in enumerate(self.rings)}

    def drawable(self) -> Array:
        held = np.zeros(min(int(self.count), self.capacity), bool)
        if not max(int(self.count) - self.capacity, 0) <= int(self.expired) < max(int(self.count), 1):
            raise ValueError("its counts don't agree")
        held[np.arange(int(self.expired), int(self.count)) % self.capacity] = True
        return held
