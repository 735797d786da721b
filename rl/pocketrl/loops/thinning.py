"""A series in bounded memory."""


class Thinned[T](list[T]):
    """At most `limit` of the items that were added, at even intervals from the first."""

    def __init__(self, limit: int) -> None:
        self._limit, self._added, self._stride = limit, 0, 1

    def add(self, item: T) -> None:
        """Take in the next item."""
        if self._added % self._stride == 0:
            self.append(item)
        self._added += 1
        if len(self) > self._limit:
            del self[1::2]
            self._stride *= 2
