"""Options and output that several subcommands share."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from crosscheck._core.errors import UsageError
from crosscheck._core.files import check_writable
from crosscheck._core.process import Progress
from crosscheck._core.text import one_line
from crosscheck._files.source import split_key

if TYPE_CHECKING:
    from crosscheck._report.report import Report

OnlyOption = Annotated[
    list[str] | None,
    typer.Option(
        "--only", metavar="NAME=VALUES", help="Narrow an option, as in ndim=2 or mode=linear,nearest."
    ),
]
DtypeOption = Annotated[
    list[str] | None, typer.Option("--dtype", metavar="NAME", help="Only this element type.")
]
SeedOption = Annotated[int, typer.Option("--seed", help="Seed of the pixels and points.")]
JsonOption = Annotated[
    Path | None, typer.Option("--json", metavar="FILE", help="Also write the result as JSON.")
]
ReportOption = Annotated[
    Path | None, typer.Option("--report", metavar="FILE", help="Also write an HTML page.")
]
QuietOption = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]
VerboseOption = Annotated[bool, typer.Option("--verbose", "-v", help="Show every row and every failure.")]
CaseOption = Annotated[list[str] | None, typer.Option("--case", metavar="ID", help="Replay this case alone.")]
DeviceOption = Annotated[str, typer.Option("--device", metavar="NAME", help="Where the function runs.")]
LevelOption = Annotated[
    str, typer.Option("--level", metavar="NAME", help="core: what the original promises. strict: all.")
]
ChannelsLastOption = Annotated[
    bool, typer.Option("--channels-last", help="Images and results have channels last.")
]
KinksOption = Annotated[
    str,
    typer.Option(
        "--kinks", metavar="NAME", help="exact: the original's side at ties and kinks. either: any."
    ),
]
SearchOption = Annotated[int, typer.Option("--search", metavar="N", help="Add N random cases.")]
LIKE_HELP = "Which of our functions it implements: grid_sample, map_coordinates, sample, ..."
FRAMEWORK_HELP = "Whose arrays it takes: jax, torch, tensorflow or numpy."
ORDER_HELP = "0: values. 1: also gradients and Jacobians. 2: also forward mode and second derivatives."


def listed(texts: Sequence[str] | None) -> list[str]:
    """The values of an option that may be repeated, or hold several with commas."""
    return [word.strip() for text in texts or () for word in text.split(",") if word.strip()]


def parse_only(only: Sequence[str] | None, dtypes: Sequence[str] | None = None) -> dict[str, list[str]]:
    parsed = {"dtype": listed(dtypes)} if dtypes else {}
    for text in only or ():
        name, equals, values = text.partition("=")
        if not equals or not values:
            raise UsageError(f"--only must look like NAME=VALUE or NAME=VALUE,VALUE; got {text!r}")
        parsed.setdefault(name.strip().replace("-", "_"), []).extend(listed([values]))
    return parsed


def check_outputs(*paths: Path | None, inputs: Sequence[str | Path] = ()) -> None:
    taken = {Path(split_key(spec)[0]).resolve() for spec in inputs}
    for path in filter(None, paths):
        check_writable(path)
        if path.resolve() in taken:
            raise UsageError(f"cannot write {path}: it is also an input or another output of this command")
        taken.add(path.resolve())


def printable(text: str) -> str:
    """Text from users' files and exceptions, with nothing that a terminal would act on or fail to encode."""
    plain = "\n".join(map(one_line, text.split("\n")))
    encoding = sys.stdout.encoding or "utf-8"
    return plain.encode(encoding, "backslashreplace").decode(encoding)


@contextmanager
def progress_bar(quiet: bool) -> Iterator[Progress]:
    """A bar on a terminal, and a line at each fifth of the way in a log."""
    from rich.console import Console
    from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
    from rich.progress import Progress as Bar

    console = Console(stderr=True)
    columns = (
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    live = console.is_terminal and not quiet
    with Bar(
        *columns,
        console=console,
        transient=True,
        disable=not live,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task("starting", total=None)

        def update(done: int, total: int, case: str) -> None:
            bar.update(
                task, completed=done, total=total, description=printable(one_line(case))[:44].ljust(44)
            )
            if not live and not quiet and 5 * done // total != 5 * (done - 1) // total:
                print(f"{done / total:.0%} done", file=sys.stderr, flush=True)

        yield update


def finish(report: "Report", json: Path | None, page: Path | None, verbose: bool) -> NoReturn:
    body, _, verdict = printable(report.to_text(verbose)).rpartition("\n")
    typer.echo(body)
    typer.secho(verdict, fg="green" if report.passed else "red", bold=True)
    if json:
        report.to_json(json)
    if page:
        report.to_html(page)
    raise typer.Exit(0 if report.passed else 1)
