"""Which nodes to try, and when: disruption/{controller,emptiness,*nodeconsolidation,validation}.go."""

import numpy as np

from agmarl.compiled import as_int, inlined, inner
from agmarl.sim.autoscaling.drain import disruptions_allowed, percent_of, start_drain
from agmarl.sim.autoscaling.karpenter.consolidation import DELETE, STAY, consolidate, disruption_cost
from agmarl.sim.autoscaling.slots import NOMINATION, launch, shape, survey
from agmarl.sim.autoscaling.trial import begin, end, is_unplaced, next_loop
from agmarl.sim.state import NONE, RUNNING, Cluster
from agmarl.sim.structures import NEXT, sort_by
from agmarl.workloads.pools import NO_POOL

_VALIDATION = 15.0  # seconds from a decision to its second check
_MOST_MERGED = 101


@inlined
def _is_managed(c: Cluster, n: int) -> bool:
    return c.nodes[n].pool != NO_POOL and c.pools[c.nodes[n].pool].managed


@inlined
def _quiet_at(c: Cluster, n: int) -> float:
    return c.nodes[n].last_pod_event + c.pools[c.nodes[n].pool].consolidate_after


@inner
def _look_again(c: Cluster, time: float) -> None:
    now = c.own[0].now
    if now < time < np.inf:  # Even a rounding error later is the next loop, or this one would never end.
        c.autoscaler[0].shrink_at = min(c.autoscaler[0].shrink_at, next_loop(max(time - 1e-6, now)))


@inner
def _take_stock(c: Cluster) -> None:
    """Sum up each NodePool, nominate the nodes that pods are headed for, and drop unsettled targets."""
    autoscaler, now = c.autoscaler[0], c.own[0].now
    for p in c.trial.moved[: autoscaler.moved]:
        if not is_unplaced(c, p):
            c.nodes[c.planned.node[p]].nominated_until = now + NOMINATION
    for index in range(len(c.pools)):
        pool = c.pools[index]
        pool.listed = pool.disrupting = 0
        pool.price = pool.eviction_cost = 0.0
    for n in range(len(c.nodes)):
        node = c.nodes[n]
        is_unready = node.unready_until > now
        if (node.state == RUNNING or is_unready) and _is_managed(c, n):
            pool = c.pools[c.pools[node.pool].node_pool]
            pool.listed, pool.disrupting = pool.listed + 1, pool.disrupting + (is_unready or node.leaving)
            pool.price, pool.eviction_cost = (
                pool.price + node.price,
                pool.eviction_cost + disruption_cost(c, n),
            )
            _look_again(c, node.unready_until if is_unready else _quiet_at(c, n))
            _look_again(c, node.nominated_until)
    kept = dropped = 0
    for index in range(autoscaler.targets):
        n = c.trial.targets[index]
        if index < autoscaler.running_targets and _is_managed(c, n) and now < _quiet_at(c, n) < np.inf:
            dropped += 1
        else:
            c.trial.targets[kept], kept = n, kept + 1
    autoscaler.running_targets, autoscaler.targets = autoscaler.running_targets - dropped, kept


@inner
def may_disrupt(c: Cluster, n: int) -> bool:
    node, now = c.nodes[n], c.own[0].now
    if node.state != RUNNING or node.leaving or node.marked or node.marked_pods or not _is_managed(c, n):
        return False
    if max(_quiet_at(c, n), node.nominated_until) > now or (node.residents and c.pools[node.pool].only_empty):
        return False
    p = as_int(node.first_pod if len(c.budgets) else NONE)
    while p != NONE:
        if disruptions_allowed(c, p) <= 0:
            return False
        p = as_int(c.node_links[p, NEXT])
    return True


@inner
def _candidates(c: Cluster, empty: bool) -> int:
    """Into `Trial.nodes`, the most saved for the least disruption first. It also renews the budgets."""
    for index in range(len(c.pools)):
        pool = c.pools[index]
        nodes = pool.empty_budget if empty else pool.underutilized_budget
        percent = pool.empty_percent if empty else pool.underutilized_percent
        pool.budget_left = min(nodes, percent_of(percent, pool.listed)) - pool.disrupting
        pool.above_minimum, pool.turn = pool.size - pool.minimum, 0
    count = 0
    for n in range(len(c.nodes)):
        node = c.nodes[n]
        is_asked = node.chosen or c.autoscaler[0].chosen == 0
        if is_asked and (node.residents == 0) == empty and may_disrupt(c, n) and _has_budget(c, n):
            c.trial.nodes[count], c.trial.keys[n] = n, -node.price / disruption_cost(c, n)
            count += 1
    sort_by(c.trial.nodes, count, c.trial.keys)
    return count


@inlined
def _has_budget(c: Cluster, n: int) -> bool:
    pool = c.pools[c.nodes[n].pool]
    return pool.above_minimum > 0 and c.pools[pool.node_pool].budget_left > 0


@inner
def _within_budgets(c: Cluster, count: int) -> int:
    """Bring the candidates that can go together to the front, and return how many they are.

    It leaves keys that sort all of them by turns of their NodePools.
    """
    kept, nodes = 0, c.trial.nodes
    for index in range(count):
        n = nodes[index]
        pool = c.pools[c.nodes[n].pool]
        node_pool = c.pools[pool.node_pool]
        c.trial.keys[n], node_pool.turn = node_pool.turn * len(c.pools) + pool.node_pool, node_pool.turn + 1
        if _has_budget(c, n):
            pool.above_minimum -= 1
            node_pool.budget_left -= 1
            nodes[index], nodes[kept], kept = nodes[kept], n, kept + 1
    return kept


@inner
def _choose(c: Cluster, first: int, stop: int, outcome: int) -> None:
    autoscaler = c.autoscaler[0]
    for n in c.trial.nodes[first:stop]:
        c.nodes[n].chosen = True
    autoscaler.chosen, autoscaler.replacement = stop - first, outcome
    autoscaler.chose_empty = c.nodes[c.trial.nodes[first]].residents == 0
    autoscaler.shrink_at = c.own[0].now + _VALIDATION


@inner
def _decide(c: Cluster) -> None:
    """The empty nodes; else the longest prefix of candidates that a binary search finds; else one node."""
    zero, count = as_int(0), _within_budgets(c, _candidates(c, True))
    if count:
        _choose(c, zero, count, as_int(DELETE))
        return
    count = _candidates(c, False)
    low, high, longest, best = 2, min(_within_budgets(c, count), _MOST_MERGED), 0, as_int(STAY)
    while low <= high:
        middle = (low + high) // 2
        outcome = consolidate(c, zero, middle)
        if outcome == STAY:
            high = middle - 1
        else:
            low, longest, best = middle + 1, middle, outcome
    if longest:
        _choose(c, zero, longest, best)
        return
    sort_by(c.trial.nodes, count, c.trial.keys)
    for index in range(count):
        outcome = consolidate(c, index, index + 1)
        if outcome != STAY:
            _choose(c, index, index + 1, outcome)
            return


@inner
def _validate(c: Cluster) -> int:
    """How many of `Trial.nodes` go. Empty nodes are checked one by one, and the others as a whole."""
    autoscaler = c.autoscaler[0]
    count = _within_budgets(c, _candidates(c, autoscaler.chose_empty))
    if autoscaler.chose_empty:
        return count
    if count < autoscaler.chosen:
        return 0
    outcome, decided = consolidate(c, as_int(0), count), autoscaler.replacement
    if outcome < 0 or decided < 0:
        return count if outcome == decided else 0
    autoscaler.replacement = outcome
    return count if c.offerings[outcome].price == c.offerings[decided].price else 0


@inner
def _carry_out(c: Cluster, count: int) -> None:
    k, new = c.autoscaler[0].replacement, as_int(NONE)
    if count and k != DELETE:
        new = c.offerings[k].vacancy
        shape(c, new, k)
        launch(c, new)
    for n in c.trial.nodes[:count]:
        start_drain(c, n, new, np.inf)


@inner
def disrupt(c: Cluster) -> None:
    autoscaler = c.autoscaler[0]
    survey(c)
    begin(c)
    _take_stock(c)
    if autoscaler.chosen == 0:
        _decide(c)
        end(c)
        return
    count = _validate(c)
    end(c)
    _carry_out(c, count)
    for n in range(len(c.nodes)):
        c.nodes[n].chosen = False
    autoscaler.chosen, autoscaler.eased = 0, True
