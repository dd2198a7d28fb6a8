"""Runs a batch solver on a cluster, and says how good its answer is."""

import math

from agmarl.allocation.control import Control
from agmarl.allocation.genetic import compile_operators, evolve, is_ideal
from agmarl.allocation.operators import unpack
from agmarl.allocation.options import Options
from agmarl.allocation.packing import Genome, Problem, fitness
from agmarl.allocation.problem import Task, apply, build_task
from agmarl.allocation.result import Bound, Search
from agmarl.allocation.state import ClusterState
from agmarl.errors import InputError

# In variables of the exact model.
AUTO_EXACT_UP_TO = 1000
EXACT_UP_TO = 200_000
# In CP-SAT's deterministic seconds, where no time limit is given.
EFFORT = {"auto": 2.0, "exact": 30.0}


def model_size(problem: Problem) -> int:
    """At most this many variables: one for each shape on each node, or on each device for a GPU share."""
    firsts = problem.shape_start[:-1]
    nodes = problem.allowed.sum(axis=1)
    devices = problem.allowed @ (problem.device_room > 0).sum(axis=1)
    return sum(int((devices if problem.share[pod] else nodes)[problem.rule[pod]]) for pod in firsts)


def _pick_solver(method: str, size: int) -> str:
    if method == "exact" and size > EXACT_UP_TO:
        raise InputError(
            f"the exact model would have {size:,} variables, past the limit of {EXACT_UP_TO:,}; "
            "use --method genetic, or fewer nodes or kinds of pod"
        )
    if method == "auto":
        return "exact" if size <= AUTO_EXACT_UP_TO else "genetic"
    return method


def _bound(task: Task, state: ClusterState, genome: Genome, stage: int, limit: int) -> Bound:
    """Entry `stage` of the fitness and its limit, in the user's units. The cluster is as it was read."""
    reached = fitness(task.problem, unpack(task.problem, genome))[stage]
    if stage < len(task.priorities):
        value, bound = (round(each * task.value_unit, 6) for each in (reached, limit))
        return Bound("placed", task.priorities[stage], value, bound)
    value, bound = (round(state.cost() - each * task.price_unit, 6) for each in (reached, limit))
    return Bound("cost", None, value, bound)


def _prove(
    task: Task, state: ClusterState, start: Genome, options: Options, control: Control
) -> tuple[Genome, Search]:
    from agmarl.allocation.exact import solve_exactly  # OR-Tools takes half a second to load.

    effort = EFFORT[options.method] if options.time_limit is None else math.inf
    genome, unproven = solve_exactly(task.problem, start, options.seed, effort, control)
    if unproven is None:
        return genome, Search("exact", "optimal")
    bound = _bound(task, state, genome, *unproven)
    return genome, Search("exact", control.stop_reason or "work limit", bound)


def solve(state: ClusterState, options: Options, control: Control) -> Search:
    """Place the pending pods of `state` by `options.method`, one of SOLVERS."""
    task = build_task(state, options.objective)
    solver = _pick_solver(options.method, model_size(task.problem) if task else 0)
    if task is None:
        return Search(solver, "optimal")
    control.progress("loading the solver; the first run compiles it")
    compile_operators(task.problem)
    with control.running():
        # The exact solver starts from the genetic answer, which often leaves it only the proof.
        with control.within(0.5 if solver == "exact" else 1):
            genome, stopped = evolve(task.problem, options, control)
        search = Search(solver, stopped)
        if solver == "exact" and not is_ideal(task.problem, genome.node):
            genome, search = _prove(task, state, genome, options, control)
        # Of pods that are alike, this keeps those that came first.
        packing = unpack(task.problem, genome)
        apply(task, Genome(packing.node, packing.device), state)
    return search
