"""One simulated cluster, as records and arrays that compiled code changes in place."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from agmarl.cluster.choice import QueueOrder
from agmarl.cluster.fit import Occupancy, Rules, empty_occupancy, limit_replicas, new_rules
from agmarl.cluster.relations import NO_DOMAIN
from agmarl.cluster.resources import PODS, list_prices
from agmarl.cluster.retiring import Retiring
from agmarl.cluster.view import NEVER
from agmarl.decision.goal import OBJECTIVES
from agmarl.sim.autoscaler_state import (
    BUDGET,
    Trial,
    autoscaler_record,
    new_trial,
    offering_records,
    pool_records,
)
from agmarl.sim.penalty import LOSS_WEIGHT, RESTART_WEIGHT, scales
from agmarl.sim.records import extended, record
from agmarl.workloads.episode import NODE_FIELDS, POD_FIELDS, Episode, Hazards
from agmarl.workloads.pools import NO_POOL

NONE = -1
LEAST_PRIORITY = -10  # below it, Cluster Autoscaler takes a pod as expendable
STRESS_EDGES = (0.0, 0.1, 0.2, 0.35, 0.5)
SAMPLES = 192  # of the cluster's load, evenly over the episode
STOPPED, BOOTING, RUNNING = range(3)
# A pod. The first three also index `Cluster.queues`. A PARKED pod fits nowhere; a SLEEPING one has a timer.
READY, PARKED, SLEEPING, UNBORN, PLACED, FINISHED, WITHDRAWN = range(7)


CLUSTER = record(
    [],
    f8="""now horizon wait_limit wait_step
    least_price least_watts pending_size placed_size unfairness disruptions lost_seconds mean_pods
    node_hazard spot_hazard rack_hazard zone_hazard degraded_risk degraded_share team_risk fixed_cost""",
    i8="""key queue_order next_pod next_event next_sample deciding decisions pending lost_count evictions""",
    b1="hides_history hides_price relations_changed charges_risk voting",
)
# `Retiring`'s limits, and the books of `agmarl.sim.retiring`.
RETIRING = record(
    [],
    f8="every cordoned_share outbreak patience give_back_after vote_at look_at paused_until",
    i8="retired",
    b1="enabled",
)
NODE = record(
    NODE_FIELDS,
    # `clock` counts seconds of work, and runs slow under contention. Sizes are list prices.
    f8="""size placed_size settled clock speed watts cpu_usage memory_usage
    unready_until pressure_until degraded_until last_restart last_start expected_end
    paid_seconds price_seconds size_seconds used_size_seconds reported_size_seconds joules slowed_seconds
    risk stakes_at busy_until load_end risk_end glitched glitched_end
    ready_at unneeded_since recheck_at last_pod_event nominated_until eviction_cost gone_at give_up_at
    cordoned_at spared_until""",
    i8="scoring_cpu_total scoring_memory_total job_cpu",
    i4="""state outages taints first_pod residents critical_pods best_effort_pods
    restarts restarted_pods all_restarts marked_pods expendable_pods target replacement""",
    b1="changed stakes_known struck is_new soft_tainted emptied chosen leaving cordoned",
)
POD = record(
    POD_FIELDS,
    f8="""size work_left done_at started expected_end waiting_since waited held retry_at backoff
    last_restart risk surcharge retired_at""",
    i8="relations_seen",
    i4="state node position promise offers restarts failures refusal trial_from trial_device last_place",
    b1="critical is_moved claimed",
)
APPLICATION = record(
    [], f8="lifetimes surcharge", i4="first_pod running restarts finished lost", b1="counted"
)
TENANT = record([], f8="weight size waited served", i4="pending running")


class Cluster(NamedTuple):
    """N slots for nodes, T templates of new ones, P pods and R resources."""

    own: np.ndarray  # [1] of CLUSTER
    nodes: np.ndarray
    pods: np.ndarray
    applications: np.ndarray
    tenants: np.ndarray
    events: np.ndarray
    budgets: np.ndarray  # PodDisruptionBudgets
    autoscaler: np.ndarray  # [1] of AUTOSCALER
    retiring: np.ndarray  # [1] of RETIRING
    retired_at: np.ndarray  # a ring of the latest times, as long as the limit for an hour
    pools: np.ndarray
    offerings: np.ndarray
    templates: np.ndarray  # [T] of NODE
    by_host: np.ndarray  # see `Templates`
    trial: Trial
    soft_taints: np.ndarray  # see `Episode`
    rules: Rules  # its nodes are the slots and then the templates, which never open
    used: Occupancy  # as the scheduler sees it: the running nodes and the placed pods
    planned: Occupancy  # as the autoscaler does: also booting nodes, and the parked pods that count on them
    allocatable: np.ndarray  # [N, R], that of `rules`
    requests: np.ndarray  # [P, R], that of `rules`
    requested: np.ndarray  # [N, R], that of `used`; DaemonSets included
    daemons: np.ndarray  # [N + T, R]
    gpu_free: np.ndarray  # [N, devices], as a policy is shown it
    tenant_requests: np.ndarray  # [tenants, 3]: shares of the cluster's CPU, memory and GPU
    unit_share: np.ndarray  # [3]: the share that one unit of each is
    node_links: np.ndarray  # [P, 2]: the next and the previous pod on the same node
    replica_links: np.ndarray  # [P, 2]: the same among the placed pods of an application
    queues: np.ndarray  # [3, P]
    queue_lengths: np.ndarray  # [3]
    lost: np.ndarray  # [P, 2]: pods lost at this moment, and their nodes
    timers: np.ndarray  # a tournament tree over the nodes, then the pods
    scales: np.ndarray  # [objectives]
    rates: np.ndarray  # [N, objectives]: penalty per second
    unreported: np.ndarray  # [N + 1, objectives]: penalty since the last decision; the last row is the team's
    penalty: np.ndarray  # [objectives]: all that was reported
    load_samples: np.ndarray  # [SAMPLES, N]: the share of a node's fullest resource; NaN unless it runs
    pending_samples: np.ndarray  # [SAMPLES]
    # [3, STRESS_EDGES]: decisions, those that chose to wait, and the other pods pending at them.
    by_stress: np.ndarray
    drains: np.ndarray  # [periods, 2]: the end of a stressed period, and the first empty queue from then on


class Report(NamedTuple):
    """What happened in each of B clusters since the decision before."""

    node_penalty: np.ndarray  # [B, N, objectives], not weighted by a goal
    team_penalty: np.ndarray  # [B, objectives]: what belongs to no node
    hosted: np.ndarray  # [B, N]: the share of the episode's demand that each node served
    struck: np.ndarray  # [B, N]: met a fault whose risk is charged in its place, or is retired


def _own_record(episode: Episode, order: QueueOrder, nodes: np.ndarray, charge_risk: bool) -> np.ndarray:
    hazards = episode.hazards or Hazards()
    waiting, pods = episode.waiting, episode.pods
    sized = nodes[nodes["size"] > 0]
    return extended(
        np.zeros(1),
        CLUSTER,
        key=episode.key,
        horizon=episode.horizon,
        fixed_cost=episode.fixed_cost,
        queue_order=order,
        wait_limit=waiting.limit,
        wait_step=waiting.step,
        least_price=(sized["price"] / sized["size"]).min(initial=1e9),
        least_watts=(sized["idle_watts"] / sized["size"]).min(initial=1e9),
        mean_pods=np.minimum(pods["duration"], episode.horizon - pods["arrival"]).sum() / episode.horizon,
        hides_history=episode.hidden.history,
        hides_price=episode.hidden.price,
        deciding=NONE,
        charges_risk=charge_risk and episode.hazards is not None,
        node_hazard=hazards.node,
        spot_hazard=hazards.spot,
        rack_hazard=hazards.rack,
        zone_hazard=hazards.zone,
        degraded_risk=LOSS_WEIGHT * hazards.degraded_loss + RESTART_WEIGHT * hazards.degraded_restart,
        degraded_share=hazards.degraded_share,
    )


def _retiring_record(limits: Retiring | None) -> np.ndarray:
    values = {name: value for name, value in vars(limits or Retiring()).items() if name != "per_hour"}
    return extended(
        np.zeros(1), RETIRING, enabled=limits is not None, vote_at=np.inf, look_at=np.inf, **values
    )


def _with_templates(episode: Episode) -> Episode:
    """The episode with its templates as further nodes, in arrays that may be changed."""
    if not (new := episode.pools.templates):
        return episode
    domain = np.hstack([episode.relations.domain, new.domain])
    own_domain = new.by_host[:, None] & (domain != NO_DOMAIN)
    return replace(
        episode,
        nodes=np.concatenate([episode.nodes, new.nodes]),
        allocatable=np.vstack([episode.allocatable, new.allocatable]),
        daemons=np.vstack([episode.daemons, new.daemons]),
        allowed=np.hstack([episode.allowed, new.allowed]),
        relations=episode.relations._replace(
            domain=np.where(own_domain, np.arange(domain.shape[1]), domain).astype(np.int32, order="C"),
            daemons=np.vstack([episode.relations.daemons, new.daemon_groups]),
        ),
    )


def new_cluster(
    episode: Episode, order: QueueOrder, charge_risk: bool = False, retiring: Retiring | None = None
) -> Cluster:
    """The cluster before its first moment."""
    node_count, pod_count = len(episode.nodes), len(episode.pods)
    settings, templates = episode.pools.checked(episode.autoscaler), episode.pools.templates
    rows = _with_templates(episode)
    stays = (rows.nodes["pool"] == NO_POOL) | (not settings.enabled)
    nodes = extended(
        rows.nodes,
        NODE,
        size=list_prices(rows.allocatable),
        state=np.where(rows.nodes["starts_running"] | (stays & ~rows.nodes["spare"]), RUNNING, STOPPED),
        first_pod=NONE,
        unneeded_since=np.inf,
        cordoned_at=NEVER,
        spared_until=NEVER,
        pressure_until=np.where(rows.nodes["pressured"], np.inf, NEVER),
    )
    pods = extended(
        episode.pods,
        POD,
        size=list_prices(episode.requests),
        work_left=episode.pods["duration"],
        critical=episode.pods["priority"] >= episode.waiting.critical_priority,
        state=UNBORN,
        node=NONE,
        promise=NONE,
        last_place=NONE,
        retired_at=NEVER,
    )
    weights = np.array(list(episode.tenants.values()) or [1.0])
    rules = new_rules(
        rows.allocatable, episode.requests, rows.allowed, pods["rule"], pods["group"], rows.relations
    )
    limit_replicas(rules, pods["application"], pods["replica_limit"])
    used = empty_occupancy(rules, reserved=rows.daemons)
    pools = pool_records(episode, settings)
    return Cluster(
        own=_own_record(episode, order, nodes, charge_risk),
        nodes=nodes[:node_count],
        pods=pods,
        applications=extended(np.zeros(pods["application"].max(initial=0) + 1), APPLICATION, first_pod=NONE),
        tenants=extended(weights, TENANT, weight=weights / weights.mean()),
        events=episode.events,
        budgets=extended(episode.budgets, BUDGET),
        autoscaler=autoscaler_record(settings, pools),
        retiring=_retiring_record(retiring),
        retired_at=np.full(retiring.per_hour if retiring else 1, NEVER),
        pools=pools,
        offerings=offering_records(episode, settings, nodes, rows.allocatable - rows.daemons),
        templates=nodes[node_count:],
        by_host=templates.by_host if templates else np.zeros(0, bool),
        trial=new_trial(nodes, pod_count),
        soft_taints=episode.soft_taints,
        rules=rules,
        used=used,
        planned=used.copy(),
        allocatable=rules.allocatable[:node_count],
        requests=rules.requests,
        requested=used.requested[:node_count],
        daemons=np.array(rows.daemons, np.int64, order="C"),
        gpu_free=np.zeros_like(used.device_room[:node_count]),
        tenant_requests=np.zeros((len(weights), 3)),
        unit_share=1 / np.maximum(episode.allocatable[:, :PODS].sum(axis=0), 1),
        node_links=np.zeros((pod_count, 2), np.int32),
        replica_links=np.zeros((pod_count, 2), np.int32),
        queues=np.zeros((3, pod_count), np.int32),
        queue_lengths=np.zeros(3, np.int64),
        lost=np.zeros((pod_count, 2), np.int32),
        timers=np.full(2 << (node_count + pod_count).bit_length(), np.inf),
        scales=scales(episode),
        rates=np.zeros((node_count, len(OBJECTIVES))),
        unreported=np.zeros((node_count + 1, len(OBJECTIVES))),
        penalty=np.zeros(len(OBJECTIVES)),
        load_samples=np.full((SAMPLES, node_count), np.nan, np.float32),
        pending_samples=np.zeros(SAMPLES),
        by_stress=np.zeros((3, len(STRESS_EDGES))),
        drains=np.array(
            [(end, episode.horizon) for _, end in episode.stressed if end < episode.horizon]
        ).reshape(-1, 2),
    )
