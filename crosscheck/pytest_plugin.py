"""pytest loads this in every run of every project, so it imports nothing."""

from typing import Any


def pytest_addoption(parser: Any) -> None:
    parser.getgroup("crosscheck").addoption(
        "--crosscheck-device",
        metavar="DEVICE",
        help="run the tests made by crosscheck.suite on this device, such as cuda, whichever they name",
    )
