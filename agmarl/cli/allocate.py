"""`agmarl allocate`: place a batch of pending pods."""

import argparse
import math
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path

from rich.console import Console
from rich.text import Text

from agmarl.allocation import allocate_files, output
from agmarl.allocation.control import Progress
from agmarl.allocation.options import Options, flag
from agmarl.hints.settings import add_hint_flags, hint_settings

_ROWS = 40
_LOG_EVERY = 2.0  # seconds


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="agmarl allocate",
        description="Place pending pods on nodes, and say why the rest did not fit. Changes no cluster.",
    )
    parser.add_argument("files", nargs="+", metavar="FILE", help="any files that `agmarl inspect` reads")
    search = parser.add_argument_group("search")
    for option in fields(Options):
        default = "" if option.default is None else " (default %(default)s)"
        search.add_argument(
            flag(option.name),
            type=float if option.default is None else type(option.default),
            default=option.default,
            metavar="NAME" if option.type is str else "N",
            help=option.metadata["help"] + default,
        )
    results = parser.add_argument_group("output")
    printed = results.add_mutually_exclusive_group()
    printed.add_argument("--json", action="store_true", help="print JSON")
    printed.add_argument("--csv", action="store_true", help="print each pending pod's node or reason as CSV")
    results.add_argument("--all", action="store_true", help=f"show a terminal more than {_ROWS} rows a table")
    results.add_argument("--picture", type=Path, metavar="FILE", help="draw the load: .png, .svg or .pdf")
    results.add_argument("--out", type=Path, metavar="DIR", help="also write JSON, CSV, PNG and HTML there")
    results.add_argument("--quiet", action="store_true", help="show no progress")
    add_hint_flags(parser)
    return parser


@contextmanager
def _progress(quiet: bool) -> Iterator[Progress]:
    """One line that changes on a terminal; a line now and then in a log."""
    if not quiet and sys.stderr.isatty():
        with Console(file=sys.stderr).status("reading") as status:
            yield lambda line: status.update(Text(line))
        return
    due = math.inf if quiet else 0.0

    def log(line: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _LOG_EVERY
            print(line, file=sys.stderr, flush=True)

    yield log


def run(arguments: list[str]) -> None:
    flags = _parser().parse_intermixed_args(arguments)
    options = {option.name: getattr(flags, option.name) for option in fields(Options)}
    output.check_targets(flags.out, flags.picture)
    with _progress(flags.quiet) as progress:
        allocation = allocate_files(flags.files, hints=hint_settings(flags), progress=progress, **options)
    try:
        if flags.json:
            sys.stdout.write(output.as_json(allocation))
        elif flags.csv:
            sys.stdout.write(output.pods_csv(allocation))
            for note in allocation.notes:
                print(f"Note: {note}", file=sys.stderr)
        else:
            sys.stdout.write(
                output.as_text(allocation, _ROWS if sys.stdout.isatty() and not flags.all else None)
            )
    finally:  # The files are wanted even if the reader of the output has left.
        if flags.out:
            output.save_all(allocation, flags.out)
        if flags.picture:
            output.save_picture(allocation, flags.picture)
