"""Text that comes from users, made safe to show."""

import re


def one_line(text: str) -> str:
    """Writes line breaks, and all else that a terminal would act on, as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def label(text: str, longest: int = 60) -> str:
    """One short line, without the runs of spaces that would pad a part of it onto a line of its own."""
    dense = re.sub(" +", " ", one_line(text)).strip()
    return dense if len(dense) <= longest else dense[: longest - 3] + "..."
