"""The palette of every picture, in the window and in the terminal."""

Colour = tuple[int, int, int]

BACKGROUND: Colour = (13, 16, 23)
PANEL: Colour = (22, 27, 38)
TILE: Colour = (29, 35, 49)
RAISED: Colour = (42, 50, 68)
STONE: Colour = (88, 100, 126)
MUTED: Colour = (143, 154, 177)
INK: Colour = (233, 237, 245)
GREEN: Colour = (74, 222, 128)
TEAL: Colour = (20, 150, 150)
BLUE: Colour = (96, 165, 250)
VIOLET: Colour = (167, 139, 250)
RED: Colour = (251, 104, 122)
AMBER: Colour = (251, 191, 36)


def mix(a: Colour, b: Colour, share: float) -> Colour:
    """Return the colour `share` of the way from `a` to `b`, with `share` held within 0 to 1."""
    t = 1.0 if share > 1 else share if share > 0 else 0.0
    return round(a[0] + (b[0] - a[0]) * t), round(a[1] + (b[1] - a[1]) * t), round(a[2] + (b[2] - a[2]) * t)
