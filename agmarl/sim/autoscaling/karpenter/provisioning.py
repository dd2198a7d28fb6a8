"""Growth: provisioning/batcher.go and provisioning/scheduling."""

import numpy as np

from agmarl.cluster.resources import CPU, MEMORY
from agmarl.cluster.view import NEVER
from agmarl.compiled import as_int, inner
from agmarl.sim.autoscaling.slots import launch, survey
from agmarl.sim.autoscaling.trial import (
    begin,
    drop_new,
    end,
    fill_new,
    gather_parked,
    is_unplaced,
    promise,
    promise_existing,
    refuse,
    sort_largest_first,
)
from agmarl.sim.state import NONE, PARKED, Cluster
from agmarl.sim.structures import chance

_BATCH_IDLE, _BATCH_LONGEST = 1.0, 10.0  # seconds


@inner
def batch_end(c: Cluster) -> float:
    """When the batch closes, now that a pod has joined it."""
    autoscaler, now = c.autoscaler[0], c.own[0].now
    if autoscaler.batch_until < now:
        autoscaler.batch_until = now + _BATCH_LONGEST
    return min(now + _BATCH_IDLE, autoscaler.batch_until)


@inner
def _compare(c: Cluster, count: int, n: int) -> tuple[int, int]:
    """The new node's first pod, and +1 or -1 as it or the claim has the first that the other lacks."""
    first, verdict = count, 0
    for index in range(count):
        p = c.trial.batch[index]
        taken = c.planned.node[p] == n
        first = min(first, index) if taken else first
        if verdict == 0 and taken != c.pods[p].claimed:
            verdict = 1 if taken else -1
    return first, verdict


@inner
def best_claim(c: Cluster, count: int) -> int:
    """The offering of one new node for the batch's unplaced pods, or NONE. Its pods are left `claimed`.

    The first NodePool that takes the first pod makes the claim. Each further pod joins if any of the
    offerings that are left still holds all, and the cheapest of those is launched.
    """
    best, best_order, best_price = as_int(NONE), (count, as_int(0)), (np.inf, 0.0)
    unplaced, cpu, memory, takes_all = 0, 0, 0, False
    for p in c.trial.batch[:count]:
        c.pods[p].claimed = False
        if is_unplaced(c, p):
            unplaced, cpu, memory = unplaced + 1, cpu + c.requests[p, CPU], memory + c.requests[p, MEMORY]
    # Those with room for all come first. Once one takes all, few others can win, and only they are tried.
    for is_roomy in (True, False):
        for k in range(len(c.offerings)):
            offering, n = c.offerings[k], c.offerings[k].vacancy
            has_room = max(offering.cpu_room, 0) >= cpu and max(offering.memory_room, 0) >= memory
            if not offering.usable or n == NONE or has_room != is_roomy:
                continue
            if takes_all and offering.rank >= best_order[1]:
                may_tie = has_room and offering.rank == best_order[1]
                if not may_tie or offering.price > best_price[0]:
                    continue
            taken = fill_new(c, count, n, k)
            if taken:
                first, verdict = _compare(c, count, n)
                order = (first, offering.rank)
                price = (offering.price, chance(c.own[0].key + 2, k, c.autoscaler[0].launches))
                if order < best_order or (
                    order == best_order and (verdict > 0 or (verdict == 0 and price < best_price))
                ):
                    best, best_order, best_price, takes_all = k, order, price, taken == unplaced
                    for p in c.trial.batch[:count]:
                        c.pods[p].claimed = c.planned.node[p] == n
            drop_new(c, count, n)
    return best


@inner
def provision(c: Cluster) -> None:
    """Launch all the nodes that the parked pods need. The pools have just been surveyed."""
    c.autoscaler[0].batch_until = NEVER
    if c.queue_lengths[PARKED] == 0:
        return
    begin(c)
    count = gather_parked(c, -np.inf)
    sort_largest_first(c, count)
    count = promise_existing(c, count)
    while count:
        k = best_claim(c, count)
        if k == NONE:
            refuse(c, count)
            break
        n = c.offerings[k].vacancy
        fill_new(c, count, n, k)
        launch(c, n)
        survey(c)
        c.trial.targets[c.autoscaler[0].targets] = n
        c.autoscaler[0].targets += 1
        count = promise_existing(c, promise(c, count))
    end(c)
