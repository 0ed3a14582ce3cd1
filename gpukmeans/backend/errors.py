"""Messages that keep what they mention as fields, so that the command can use its own terms."""

from __future__ import annotations

from dataclasses import dataclass


class Argument:
    """An argument and its value, as in ``metric='cosine'``. Without one it ends at the sign.

    The value is kept as text, since an error may be pickled and a refused value may be anything.
    """

    def __init__(self, name: str, value: object = ...) -> None:
        self.name = name
        self.literal = "" if value is ... else repr(value)
        self.value = str(value) if isinstance(value, str) else self.literal

    def __str__(self) -> str:
        return f"{self.name}={self.literal}"


@dataclass(frozen=True)
class Place:
    """A row of X, or one of its cells, and the `text` that names it in Python."""

    row: int
    column: int | None
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Data:
    """X, as the subject of a sentence."""

    def __str__(self) -> str:
        return "X"


Part = str | Argument | Place | Data


class Message(str):
    """The text of any error or warning, with the `parts` that it was joined from.

    Examples
    --------
    >>> error = ValueError(Message(Argument("tol", -1), " is negative."))
    >>> str(error), error.args[0].parts[0].name
    ('tol=-1 is negative.', 'tol')
    """

    parts: tuple[Part, ...]

    def __new__(cls, *parts: Part) -> Message:
        """Join `parts`. A `Message` among them gives its own."""
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(inner for part in parts for inner in _flat(part))
        return message


def parts_of(error: BaseException) -> tuple[Part, ...]:
    """Return the parts of an error's `Message`, or else its text as one part."""
    message = error.args[0] if error.args else None
    return message.parts if isinstance(message, Message) else (str(error),)


def _flat(part: Part) -> tuple[Part, ...]:
    return part.parts if isinstance(part, Message) else (part,)
