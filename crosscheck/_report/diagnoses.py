"""What `diagnose_arrays` found."""

import json
from collections.abc import Iterable
from os import PathLike

from crosscheck._core.files import jsonable, write_atomically
from crosscheck._report.diagnosis import Diagnosis
from crosscheck._report.differences import Differences

FORMAT, VERSION = "gridtruth-diagnoses", 1


class Diagnoses(list[Diagnosis]):
    """One `Diagnosis` for each output, and the `differences` of each later output from the first.

    A lone output that no convention reproduces is compared with the nearest one instead.
    """

    def __init__(self, found: Iterable[Diagnosis] = (), differences: Iterable[Differences] = ()) -> None:
        super().__init__(found)
        self.differences = list(differences)
        self.inputs: list[str] = []  # a line for each array, which says how it was read

    @property
    def passed(self) -> bool:
        """Whether a convention of ours reproduces every output, and they differ by rounding at most."""
        return all(one.matches for one in self) and all(one.agree for one in self.differences)

    def __str__(self) -> str:
        return "\n\n".join(
            filter(None, ["\n".join(self.inputs), *map(str, self), *map(str, self.differences)])
        )

    __repr__ = __str__

    def to_json(self, path: str | PathLike[str] | None = None) -> str:
        """All but the pictures as JSON text, which is also written to `path` if one is given."""
        document = {
            "format": FORMAT,
            "version": VERSION,
            "inputs": self.inputs,
            "diagnoses": [one.to_dict() for one in self],
            "differences": [one.to_dict() for one in self.differences],
        }
        text = json.dumps(jsonable(document), indent=1, allow_nan=False) + "\n"
        if path is not None:
            write_atomically(path, text.encode())
        return text

    def to_html(self, path: str | PathLike[str]) -> None:
        """Writes one self-contained page, with pictures of where the outputs differ."""
        from crosscheck._report.diagnoses_html import as_html

        write_atomically(
            path, as_html(self, self.differences, self.inputs, self.passed).encode(errors="backslashreplace")
        )
