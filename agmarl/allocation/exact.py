"""The exact solver: CP-SAT over how many pods of each shape each node takes, one priority at a time."""

import math
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np
from ortools.sat.python import cp_model

from agmarl.allocation.control import Control
from agmarl.allocation.operators import repair, unpack
from agmarl.allocation.packing import UNPLACED, Genome, Problem, fitness
from agmarl.cluster.arrays import NO_GROUP
from agmarl.cluster.objects import MILLI
from agmarl.cluster.resources import ANY_DEVICE, GPU

Sum = cp_model.LinearExpr


class Slot(NamedTuple):
    pod: int  # the first of its shape
    node: int
    device: int


class Proof(NamedTuple):
    """Entry `stage` of the fitness cannot pass `bound` while the entries before it stay at their optimum."""

    stage: int
    bound: int


class CountModel:
    """One integer for each shape on each node, or on each device for a GPU share."""

    def __init__(self, problem: Problem, control: Control) -> None:
        """If `control` stops the search meanwhile, the model is left incomplete."""
        self.problem, self.model = problem, cp_model.CpModel()
        self.counts: dict[Slot, cp_model.IntVar] = {}
        self.most: dict[Slot, int] = {}
        self.switches: list[tuple[cp_model.IntVar, list[Slot]]] = []
        self.supply = dict(
            zip(problem.shape_start.tolist(), np.diff(problem.shape_start).tolist(), strict=False)
        )
        costs = [self._add_node(node) for node in range(len(problem.free)) if not control.stop_reason]

        by_shape, by_level = defaultdict(list), defaultdict(list)
        for slot, variable in self.counts.items():
            by_shape[slot.pod].append(variable)
        for pod, variables in by_shape.items():
            self.model.add(Sum.sum(variables) <= self.supply[pod])
            by_level[problem.level[pod]].append(int(problem.value[pod]) * Sum.sum(variables))
        # One for each entry of the fitness.
        self.objectives = [*(Sum.sum(by_level[k]) for k in range(problem.level.max() + 1)), -Sum.sum(costs)]

    def _switch(self, slots: list[Slot]) -> cp_model.IntVar:
        """A Boolean that must be true when any of the slots holds a pod."""
        switch = self.model.new_bool_var("")
        for slot in slots:
            self.model.add(self.counts[slot] <= self.most[slot] * switch)
        self.switches.append((switch, slots))
        return switch

    def _total(self, slots: list[Slot], amounts: np.ndarray) -> Sum:
        return Sum.weighted_sum([self.counts[s] for s in slots], [int(amounts[s.pod]) for s in slots])

    def _add_slots(self, node: int) -> list[Slot]:
        problem, free, room = self.problem, self.problem.free[node], self.problem.device_room[node]
        devices = [*np.flatnonzero(room < MILLI), *np.flatnonzero(room == MILLI)[: free[GPU] // MILLI]]
        slots = []
        for pod, supply in self.supply.items():
            if not problem.allowed[problem.rule[pod], node]:
                continue
            request, share, group = problem.request[pod], problem.share[pod], problem.group[pod]
            most = (free[request > 0] // request[request > 0]).min(initial=supply)
            if group != NO_GROUP and problem.conflict[group, group]:
                most = min(most, 1)
            for device in devices if share else [ANY_DEVICE]:
                slot, limit = (
                    Slot(pod, node, int(device)),
                    int(min(most, room[device] // share) if share else most),
                )
                if limit > 0:
                    self.counts[slot], self.most[slot] = self.model.new_int_var(0, limit, ""), limit
                    slots.append(slot)
        return slots

    def _add_node(self, node: int) -> cp_model.LinearExprT:
        """Add a node's limits. Returns its cost."""
        problem, slots = self.problem, self._add_slots(node)
        opened = []
        for device, room in enumerate(problem.device_room[node].tolist()):
            if sharers := [slot for slot in slots if slot.device == device]:
                if room == MILLI:
                    opened.append(self._switch(sharers))
                self.model.add(
                    self._total(sharers, problem.share) <= (room * opened[-1] if room == MILLI else room)
                )

        used = self._switch(slots) if problem.price[node] else 1
        for resource, free in enumerate(problem.free[node].tolist()):
            shared = MILLI * Sum.sum(opened) if resource == GPU else 0
            self.model.add(self._total(slots, problem.request[:, resource]) + shared <= free * used)

        groups = sorted({problem.group[slot.pod] for slot in slots} - {NO_GROUP})
        members = {group: [slot for slot in slots if problem.group[slot.pod] == group] for group in groups}
        present = {group: self._switch(members[group]) for group in groups}
        for first, second in np.argwhere(np.triu(problem.conflict[np.ix_(groups, groups)])) if groups else []:
            if first == second:
                self.model.add(Sum.sum([self.counts[slot] for slot in members[groups[first]]]) <= 1)
            else:
                self.model.add_at_most_one(present[groups[first]], present[groups[second]])
        return int(problem.price[node]) * used

    def start_from(self, genome: Genome) -> None:
        first_of_shape = self.problem.shape_start[self.problem.shape]
        taken = Counter(
            zip(first_of_shape.tolist(), genome.node.tolist(), genome.device.tolist(), strict=True)
        )
        self.model.clear_hints()
        for slot, variable in self.counts.items():
            self.model.add_hint(variable, taken[slot])
        for switch, slots in self.switches:
            self.model.add_hint(switch, any(taken[slot] for slot in slots))

    def read(self, solver: cp_model.CpSolver) -> Genome:
        pods = len(self.problem.request)
        genome, used = Genome(np.full(pods, UNPLACED), np.full(pods, ANY_DEVICE)), Counter[int]()
        for slot, variable in self.counts.items():
            start, number = slot.pod + used[slot.pod], solver.value(variable)
            genome.node[start : start + number], genome.device[start : start + number] = (
                slot.node,
                slot.device,
            )
            used[slot.pod] += number
        return genome


def _run(solver: cp_model.CpSolver, model: cp_model.CpModel, control: Control) -> cp_model.CpSolverStatus:
    # Python sees Ctrl-C only between its own instructions, so the solver gets another thread.
    with ThreadPoolExecutor(1) as pool:
        search = pool.submit(solver.solve, model)
        try:
            while not wait([search], timeout=0.05).done:
                if control.stop_reason:
                    solver.stop_search()
        finally:
            solver.stop_search()
    return search.result()


def solve_exactly(
    problem: Problem, start: Genome, seed: int, effort: float, control: Control
) -> tuple[Genome, Proof | None]:
    """Improve `start` until it is proven optimal (no Proof is left open), or the effort or the time is spent.

    `effort` is in CP-SAT's deterministic seconds: a count of work, so that a run can be repeated.
    """
    best, counts = start, CountModel(problem, control)
    scores = fitness(problem, unpack(problem, best))
    for stage, objective in enumerate(counts.objectives):
        bound = int(problem.value[problem.level == stage].sum())  # Everything placed; for the cost, none.
        control.progress(f"proving step {stage + 1} of {len(counts.objectives)}")
        if scores[stage] < bound and effort > 0 and not control.stop_reason:
            counts.model.maximize(objective)
            counts.start_from(best)
            solver = cp_model.CpSolver()
            solver.parameters.num_workers = 1  # Several workers race, and any of them may win.
            solver.parameters.linearization_level = 2
            solver.parameters.random_seed = seed
            solver.parameters.max_deterministic_time = effort
            solver.parameters.catch_sigint_signal = False
            status = _run(solver, counts.model, control)
            effort -= solver.deterministic_time
            if status in (cp_model.OPTIMAL, cp_model.FEASIBLE):
                packing = unpack(problem, counts.read(solver))
                repair(problem, packing, problem.value.astype(float), np.arange(len(problem.free)), 1)
                if (found := fitness(problem, packing)) > scores:
                    best, scores = Genome(packing.node, packing.device), found
                bound = (
                    scores[stage] if status == cp_model.OPTIMAL else math.ceil(solver.best_objective_bound)
                )
            elif status != cp_model.UNKNOWN:
                raise RuntimeError(f"CP-SAT found the model {status.name}: {counts.model.validate()}")
        if scores[stage] < bound:
            return best, Proof(stage, bound)
        counts.model.add(objective >= scores[stage])
    return best, None
