"""Checks of the caller's texts, where protobuf would take a wrong one or explain it badly."""

from collections.abc import Iterable
from typing import Any, TypeAlias

TextOrPair: TypeAlias = str | tuple[str, str]


def checked(text: object, name: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{name} must be a str, not {type(text).__name__}")
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise ValueError(
            f"{name} has the lone surrogate U+{ord(text[error.start]):04X} at index {error.start},"
            " which is not valid Unicode"
        ) from None
    return text


def all_checked(texts: Iterable[object], name: str) -> list[str]:
    require_several(texts, name)
    return [checked(text, f"{name}[{index}]") for index, text in enumerate(texts)]


def require_several(texts: object, name: str) -> None:
    """Refuses one text for many, which would iterate as its letters."""
    if isinstance(texts, str | bytes | bytearray):
        raise TypeError(f"expected several {name} but got one; put it in a list")


def is_pair(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2


def firsts_and_seconds(texts: Iterable[TextOrPair]) -> tuple[list[str], list[str]]:
    """The second list is empty unless the items are pairs."""
    require_several(texts, "texts")
    items = list(texts)
    if not any(map(is_pair, items)):
        return all_checked(items, "texts"), []
    if not all(map(is_pair, items)):
        raise ValueError("either all of a batch's texts are pairs, or none is")
    return (
        [checked(pair[0], f"texts[{index}][0]") for index, pair in enumerate(items)],
        [checked(pair[1], f"texts[{index}][1]") for index, pair in enumerate(items)],
    )
