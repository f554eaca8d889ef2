"""Checks samplers, ours and other people's, against a plain oracle. Importing it loads no framework."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crosscheck.checking import check
    from crosscheck.comparing import compare
    from crosscheck.diagnosis.diagnosing import diagnose
    from crosscheck.diagnosis.result import Diagnosis
    from crosscheck.errors import SignatureError, UsageError
    from crosscheck.exchange.exporting import export
    from crosscheck.exchange.results import check_results
    from crosscheck.explanation.explaining import explain
    from crosscheck.loading import load
    from crosscheck.report.model import MismatchError, Report
    from crosscheck.runner import run
    from crosscheck.testing import assert_matches, suite

# Even NumPy is imported only on first use, so that the command's help and the pytest plugin cost nothing.
_HOMES = {
    "Diagnosis": "diagnosis.result",
    "MismatchError": "report.model",
    "Report": "report.model",
    "SignatureError": "errors",
    "UsageError": "errors",
    "assert_matches": "testing",
    "check": "checking",
    "check_results": "exchange.results",
    "compare": "comparing",
    "diagnose": "diagnosis.diagnosing",
    "explain": "explanation.explaining",
    "export": "exchange.exporting",
    "load": "loading",
    "run": "runner",
    "suite": "testing",
}
__all__ = [
    "Diagnosis",
    "MismatchError",
    "Report",
    "SignatureError",
    "UsageError",
    "assert_matches",
    "check",
    "check_results",
    "compare",
    "diagnose",
    "explain",
    "export",
    "load",
    "run",
    "suite",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'crosscheck' has no attribute {name!r}")
    return getattr(import_module(f"crosscheck.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
