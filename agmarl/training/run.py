"""`agmarl train`, from the checked config to the report."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any

from agmarl.console import say
from agmarl.errors import InputError
from agmarl.evaluation import charts
from agmarl.evaluation.page import REPORT, Section
from agmarl.policies.bundle import IN_RUN
from agmarl.runs.folder import ERROR, RunFolder
from agmarl.runs.output import CONFIG, claimed, default_out
from agmarl.runs.storage import Store, open_store
from agmarl.training.checkpoints import first_weights
from agmarl.training.cluster import ray_cluster
from agmarl.training.config import RunConfig
from agmarl.training.domains import LEARNED, domain_of
from agmarl.training.interrupts import stop_requests
from agmarl.training.plan import Plan
from agmarl.training.record import Run
from agmarl.training.resources import on_worker


@contextmanager
def resumable(command: str, store: Store) -> Iterator[None]:
    try:
        yield
    except BaseException:
        say(f"Go on with: agmarl {command} resume={shlex.quote(store.name())}")
        raise


def output_store(out: str | None, kind: str, resumed: bool) -> Store:
    store = open_store(out or default_out(kind))
    if not resumed:
        store.check_unused(f"name another with out=DIR, or go on with resume={store.name()}")
    return store


@contextmanager
def writing_to(store: Store, plan: Plan) -> Iterator[None]:
    with claimed(store.path), closing(store):
        for note in plan.notes():
            say(f"Note: {note}")
        say(f"Writing to {store.name()}")
        yield


def check_baselines(config: RunConfig) -> None:
    if LEARNED in config.baselines:
        raise InputError(f"baselines: {LEARNED!r} is the new policy's name; write that folder as ./{LEARNED}")
    domain_of(config).check_baselines(config)


def baselines_ahead(config: RunConfig, plan: Plan) -> AbstractContextManager[None]:
    return domain_of(config).baselines_ahead(config, plan)


def _learn(run: Run) -> None:
    config = run.config
    with ray_cluster(config.ray, on_worker(config.algorithm_settings())), stop_requests() as stop:
        from agmarl.training.run_queue import LoneRun
        from agmarl.training.tuning import train_on_tune

        train_on_tune(LoneRun([run]), stop=stop)
    if stop.is_set():  # after the last checkpoint
        raise KeyboardInterrupt


def _publish(run: Run, results: dict[str, Any], tables: Mapping[str, Sequence[Any]]) -> None:
    rows = [
        [policy, metric, each["mean"], each["low"], each["high"]]
        for policy, metrics in results["policies"].items()
        for metric, each in metrics.items()
    ]
    summary = {f"test_{metric}": each["mean"] for metric, each in results["policies"][LEARNED].items()}
    tables = {"comparison": [["policy", "metric", "mean", "low", "high"], *rows], **tables}
    run.tracker.publish(run.folder.progress().decisions, summary, tables, run.folder.path / IN_RUN)
    run.tracker.close()


def finish(run: Run, tables: Mapping[str, Sequence[Any]] | None = None) -> tuple[Any, dict[str, Any]]:
    """Export a trained run, compare it with its baselines and write its report. `tables` go to W&B."""
    say("Exporting the best checkpoint")
    folder, domain = run.folder, domain_of(run.config)
    origin = domain.export(folder, "best", folder.path / IN_RUN).manifest.origin
    (folder.path / ERROR).unlink(missing_ok=True)
    try:
        comparison = domain.against_baselines(folder.path / IN_RUN, run.config, run.plan)
    except Exception as error:
        run.fail(error)
        raise
    chosen = f"The policy is that of iteration {origin['iteration']}, the best on the validation episodes."
    if not origin["iteration"]:
        say(chosen := "The policy is the run's start, as training did no better on the validation episodes.")
    sections = [
        Section("Learning", chosen, picture=charts.learning_curves(folder.logged())),
        Section("Config", code=(folder.path / CONFIG).read_text(encoding="utf-8")),
    ]
    results = domain.write_report(folder.path, comparison, last=sections, more={"training": origin})
    domain.add_results(folder.path / IN_RUN, results)
    _publish(run, results, tables or {})
    return comparison, results


def prepared(config: RunConfig, path: Path, store: Store, plan: Plan | None = None) -> Run:
    """A checked run. Nothing is written yet."""
    check_baselines(config)
    folder, plan = RunFolder(path), plan or config.plan()
    return Run(config, plan, folder, None if folder.iterations() else first_weights(config), store)


def train(config: RunConfig) -> tuple[Path, dict[str, Any]]:
    """Returns the run's folder and its results. For a URI, that is a copy until the process ends."""
    store = output_store(config.out, "train", bool(config.resume))
    run = prepared(config, store.path, store)
    with writing_to(store, run.plan), baselines_ahead(config, run.plan):
        run.begin()
        try:
            if not run.finished:
                with resumable("train", store):
                    domain_of(config).choose_start(run)
                    _learn(run)
            _, results = finish(run)
        except BaseException:
            run.tracker.close(failed=True)
            raise
    say(f"Report: {store.name(REPORT)}")
    if advice := domain_of(config).advice(results):
        say(advice)
    return store.path, results
