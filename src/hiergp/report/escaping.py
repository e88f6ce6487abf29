"""Users' text on its way to a terminal."""


def printable(text: object) -> str:
    """`text` with its control characters spelt out, so that none can steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))
