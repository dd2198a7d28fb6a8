"""The shipped policy, trained on at most 64 nodes, on `default` with up to 5,000."""

from agmarl.policies.registry import TUNED
from scripts.benchmarks._kept import print_markdown
from scripts.benchmarks._measured import Samples, Test, change, measured

HOURS = 4  # a decision takes time in proportion to the nodes, and so does the number of decisions
EPISODES = {5000: 2, 1000: 5, 50: 96}  # by nodes
STRESS = "scenario.stress={per_day:6,hours:0.67}"  # a sixth of the time, as in a whole day
LEARNED, RIVALS = "default", (TUNED, "bin-pack", "kube-default")


def _test(policy: str, nodes: int) -> Test:
    fleet = (f"scenario.fleet.{end}_nodes={nodes}" for end in ("min", "max"))
    return Test(
        policy,
        "default",
        (*fleet, STRESS, f"scenario.hours={HOURS}", f"scenario.test_episodes={EPISODES[nodes]}"),
    )


def _lead(own: Samples, rival: Samples) -> str:
    if len(own["penalty"]) > 10:
        return change(own, rival)
    by_episode = 100 * (own["penalty"] / rival["penalty"] - 1)  # too few for a bootstrap
    return f"{change(own, rival, interval=False)} ({by_episode.min():+.1f} to {by_episode.max():+.1f})"


def run() -> None:
    found, rows = measured(_test(policy, nodes) for nodes in EPISODES for policy in (LEARNED, *RIVALS)), []
    for nodes in sorted(EPISODES):
        own = found[_test(LEARNED, nodes)]
        changes = (_lead(own, found[_test(rival, nodes)]) for rival in RIVALS)
        rows.append([f"{nodes:,}", str(EPISODES[nodes]), f"{own['penalty'].mean():.3f}", *changes])
    print_markdown(["Nodes", "Episodes", "Penalty", *RIVALS], rows)
