"""A toy with a known optimum."""

from dataclasses import dataclass

import numpy as np

from agmarl.workloads.catalog import Catalog
from agmarl.workloads.episode import Event, events, in_time_order
from agmarl.workloads.scenario import Scenario, draw_key
from tests.support import node, pod


@dataclass(kw_only=True)
class FlakySpot(Scenario):
    """Spot nodes restart their pods all the time, and the other nodes have room for all pods.

    Every node runs throughout, so a policy is optimal exactly if it causes no disruption.
    """

    def size(self, split):
        return 6, 0

    def draw(self, rng, split):
        spot = rng.permutation(6) < 4
        catalog = Catalog(
            [node(f"n{i}", 8, 32, spot=bool(spot[i])) for i in range(6)], [pod("p", application="a")]
        )
        catalog.pods["job"] = False
        arrival = np.arange(40) * 300.0
        made = catalog.episode(draw_key(rng), 12_000.0, np.zeros(40, int), arrival, np.full(40, 280.0))
        times, targets = np.repeat(arrival + 200, 4), np.tile(np.flatnonzero(spot), 40)
        made.events = in_time_order(events(Event.GLITCH, times, targets, 1.0))
        return made
