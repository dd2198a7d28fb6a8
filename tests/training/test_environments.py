"""Sweeps, failures and refusals in PettingZoo environments."""

import csv
import json
import shutil

import pytest

from agmarl.cli.main import main
from agmarl.composition import ConfigSource
from agmarl.evaluation.returns import episode_seeds
from agmarl.marl.parallel import FIRST_TRAINING_SEED
from agmarl.runs.folder import Checkpoint, RunFolder
from agmarl.runs.storage import Store
from agmarl.sweeps.config import sweep_config
from agmarl.sweeps.trials import Trials
from agmarl.training.config import run_config
from agmarl.training.record import Run
from agmarl.training.run import finish


def env(name):
    return "env=pettingzoo", f"env.make=tests.training.environments.{name}"


@pytest.fixture(scope="module")
def sweep(cluster, tmp_path_factory):
    """Its trials 0 to 3 learn the game, learn to lose it, raise and return NaN, in some order."""
    folder = tmp_path_factory.mktemp("sweep") / "out"
    kinds = "sweep.space.env.kwargs=[{pay:1},{pay:-1},{fault:raise},{fault:reward}]"
    brief = (
        "algorithm.envs=16",
        "algorithm.steps=20",
        "algorithm.minibatch=64",
        "algorithm.learning_rate=0.01",
    )
    length = ("decisions=1500", "checkpoint_every=500", "validation_episodes=4", "test_episodes=4")
    others = ("sweep=blank", "ray.parallel=1", "wandb.mode=disabled", f"out={folder}")
    assert main(["sweep", *env("Faulty"), kinds, *brief, *length, *others]) == 0
    return folder


def trials(sweep):
    with (sweep / "trials.csv").open() as file:
        return {row["env.kwargs"]: row for row in csv.DictReader(file)}


def test_a_sweep_ranks_by_the_highest_return_in_its_own_environment(sweep):
    ranked = [(name, float(row["validation_return"])) for name, row in trials(sweep).items() if row["rank"]]
    assert ranked == [("{'pay': 1}", 4), ("{'pay': -1}", 0)]
    assert json.loads((sweep / "results.json").read_text())["policies"]["learned"]["return"]["mean"] == 4


@pytest.mark.parametrize(
    ("fault", "texts"),
    [
        ("raise", ["environments.py", "the map is gone"]),
        ("reward", ["Traceback", "agent 'a' the reward nan"]),
    ],
)
def test_a_fault_fails_its_run_and_leaves_the_last_checkpoint_whole(sweep, fault, texts):
    row = trials(sweep)[str({"fault": fault})]
    run = RunFolder(sweep / f"trials/{int(row['trial']):03d}-seed0")
    assert row["status"] == "failed" and texts[1] in row["error"]
    assert all(text in (run.path / "error.txt").read_text() for text in texts)
    last = Checkpoint.load(run.find_checkpoint("last"))
    assert last.progress.decisions == 512 and all(each.isfinite().all() for each in last.weights.values())


def test_a_fault_in_the_final_tests_is_kept_until_they_pass(sweep, tmp_path):
    folder = RunFolder(shutil.copytree(sweep / "best", tmp_path / "run"))

    def finish_with(**keys):
        config = run_config(folder.stored_config() | {"test_episodes": 20})
        config.env.kwargs |= keys
        finish(Run(config, config.plan(), folder))

    with pytest.raises(FileNotFoundError):
        finish_with(fault="raise")
    assert 'raise FileNotFoundError("the map is gone")' in (folder.path / "error.txt").read_text()
    finish_with()
    assert not (folder.path / "error.txt").exists()


@pytest.mark.parametrize("preset", ["default", "smoke"])
@pytest.mark.parametrize("algorithm", ["mappo", "maddpg"])
def test_the_shipped_sweeps_suit_another_environment(preset, algorithm, tmp_path):
    config = sweep_config(ConfigSource("sweep", [*env("team"), f"sweep={preset}", f"algorithm={algorithm}"]))
    assert config.base.baselines == ["random"] and Trials(config, Store(tmp_path)).check_space()


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["train", *env("Talking")], "agent 'b' acts in Text("),
        (["train", "env=pettingzoo", "env.make=absent.make"], "cannot import 'absent'"),
        (["train", "env=pettingzoo"], "env.make: must be MODULE.FUNCTION"),
        (["train", env("team")[1]], "add env=pettingzoo"),
        (["train", *env("team"), "env.kwargs.sise=3"], "env.kwargs: "),
        (["train", *env("team"), "scenario=churn"], "scenario: is a key of the scheduler"),
        (["train", *env("team"), "decision.guard=false"], "decision: is a key of the scheduler"),
        (["train", *env("team"), "algorithm=dqn"], "cannot train this `env`"),
        (["train", *env("team"), "baselines=[bin-pack]"], "bin-pack: is neither `random` nor a folder"),
        (["train", *env("team"), "gif=true"], "gif: is a key of `agmarl evaluate`"),
        (["evaluate", *env("team"), "goal=cheap"], "goal: is a key of the scheduler"),
        (["evolve", *env("team")], "`evolve` moves the scheduler's goal"),
        (
            ["sweep", *env("team"), "sweep=blank", "sweep.space.env.kwargs.size=[2,3]"],
            "agents or spaces differ",
        ),
    ],
)
def test_bad_input_is_refused_before_anything_starts(arguments, reason, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("ray.init", None)
    assert main(arguments) == 2
    assert reason in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_an_environment_that_fails_in_the_commands_own_process_shows_its_traceback(tmp_path, capsys):
    assert main(["evaluate", *env("Faulty"), "env.kwargs.fault=raise", f"out={tmp_path}"]) == 1
    assert 'raise FileNotFoundError("the map is gone")' in capsys.readouterr().err


def test_an_endless_episode_is_ended_and_a_gif_that_cannot_be_is_explained(tmp_path, capsys):
    assert (
        main(["evaluate", *env("Endless"), "max_episode_steps=7", "test_episodes=3", f"out={tmp_path}"]) == 0
    )
    printed = capsys.readouterr()
    assert "3 episodes of random were ended at max_episode_steps=7" in printed.out
    assert "render_modes" in printed.err and not list(tmp_path.glob("*.gif"))


def test_training_validation_and_tests_share_no_seed():
    test, validation = episode_seeds("test", 10_000, 53_686), episode_seeds("validation", 10_000)
    assert test[-1] < validation[0] and episode_seeds("validation", 10_000, 53_686)[-1] < FIRST_TRAINING_SEED
    with pytest.raises(ValueError, match="seed: "):
        episode_seeds("test", 10_000, 53_687)
