"""Numbers in messages."""

_PLURALS = {"person": "people", "identity": "identities", "box": "boxes"}


def counted(number: int, thing: str) -> str:
    """A number with its noun.

    >>> counted(1, "image"), counted(1200, "image"), counted(0, "person")
    ('1 image', '1200 images', '0 people')
    """
    noun = thing if number == 1 else _PLURALS.get(thing, f"{thing}s")
    return f"{number} {noun}"
