"""Checks samplers, ours and other people's, against a plain oracle. Importing it loads no framework."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from crosscheck._api.check import check
    from crosscheck._api.check_results import check_results
    from crosscheck._api.compare import compare
    from crosscheck._api.diagnose import diagnose
    from crosscheck._api.diagnose_arrays import diagnose_arrays
    from crosscheck._api.explain import explain
    from crosscheck._api.export import export
    from crosscheck._api.run import run
    from crosscheck._api.suite import assert_matches, suite
    from crosscheck._core.errors import SignatureError, UsageError
    from crosscheck._core.loading import load
    from crosscheck._report.diagnoses import Diagnoses
    from crosscheck._report.diagnosis import Diagnosis
    from crosscheck._report.report import MismatchError, Report

# Even NumPy is imported only on first use, so that the command's help and the pytest plugin cost nothing.
_HOMES = {
    "Diagnoses": "_report.diagnoses",
    "Diagnosis": "_report.diagnosis",
    "MismatchError": "_report.report",
    "Report": "_report.report",
    "SignatureError": "_core.errors",
    "UsageError": "_core.errors",
    "assert_matches": "_api.suite",
    "check": "_api.check",
    "check_results": "_api.check_results",
    "compare": "_api.compare",
    "diagnose": "_api.diagnose",
    "diagnose_arrays": "_api.diagnose_arrays",
    "explain": "_api.explain",
    "export": "_api.export",
    "load": "_core.loading",
    "run": "_api.run",
    "suite": "_api.suite",
}
__all__ = [
    "Diagnoses",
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
    "diagnose_arrays",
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
