"""The C++ backend."""


def load() -> str:
    return "its extension is not built"


def instruction_sets() -> list[str]:
    return []
