"""`agmarl train`"""

from agmarl.cli.hydra_app import multirun_recipes, read_command
from agmarl.evaluation.console import print_results, say
from agmarl.evaluation.experiment import check_unused, default_out
from agmarl.evaluation.page import REPORT
from agmarl.training.config import train_config
from agmarl.training.run import train


def run(arguments: list[str]) -> None:
    summary = "Train a policy, compare it with the baselines and write a report."
    recipe, multirun = read_command("train", summary, arguments)
    recipes = [recipe]
    if multirun:
        folder, recipes = multirun_recipes(recipe, default_out("multirun"))
        check_unused(folder)
    for config in [train_config(each) for each in recipes]:
        folder, results = train(config)
        print_results(results)
        say(f"Report: {folder / REPORT}")
