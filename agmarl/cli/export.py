"""`agmarl export`"""

import argparse
from pathlib import Path

from agmarl.training.export import export_run


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="agmarl export", description="Write a run's policy as a bundle.")
    parser.add_argument("run", type=Path, metavar="RUN", help="the folder of a run, a sweep or an evolution")
    parser.add_argument(
        "--to", type=Path, required=True, metavar="DIR", help="a new folder, or a bundle to replace"
    )
    parser.add_argument("--checkpoint", default="best", metavar="best|last|N", help="by default the best")
    options = parser.parse_args(arguments)
    print(export_run(options.run, options.to, options.checkpoint))
