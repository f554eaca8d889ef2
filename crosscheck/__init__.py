"""Checks samplers, ours and other people's, against a plain oracle. Importing it loads no framework."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crosscheck.errors import SignatureError, UsageError
    from crosscheck.report.model import MismatchError, Report
    from crosscheck.runner import run

# Even NumPy is imported only on first use, so that the command's help and the pytest plugin cost nothing.
_HOMES = {
    "MismatchError": "report.model",
    "Report": "report.model",
    "SignatureError": "errors",
    "UsageError": "errors",
    "run": "runner",
}
__all__ = ["MismatchError", "Report", "SignatureError", "UsageError", "run"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'crosscheck' has no attribute {name!r}")
    return getattr(import_module(f"crosscheck.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
