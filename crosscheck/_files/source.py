"""What a user names: a file, perhaps with the key of one array in it."""

import os


def split_key(spec: str | os.PathLike[str]) -> tuple[str, str | None]:
    """`FILE:KEY` as its parts. Both may hold colons: the file is the longest start that exists."""
    text = path = os.fspath(spec)
    while ":" in path and not os.path.exists(path):
        path = path.rpartition(":")[0]
    return (path, text[len(path) + 1 :]) if path != text and os.path.isfile(path) else (text, None)
