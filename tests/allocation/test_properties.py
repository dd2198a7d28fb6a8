import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from agmarl.allocation import allocate_snapshot
from agmarl.allocation.options import OBJECTIVES
from agmarl.policies.registry import BASELINES
from tests.allocation.cases import QUICK, RULES, assert_sound, clusters, every_assignment, standing

objectives, seeds = st.sampled_from(OBJECTIVES), st.integers(0, 99)


@pytest.mark.parametrize("methods", [["genetic"], ["exact"], list(BASELINES)], ids=lambda names: names[0])
@given(snapshot=clusters(hints=True), objective=objectives, seed=seeds, data=st.data())
def test_rules_hold_nothing_left_out_fits_and_a_seed_repeats(methods, snapshot, objective, seed, data):
    options = {"method": data.draw(st.sampled_from(methods)), "objective": objective, "seed": seed, **QUICK}
    untouched = copy.deepcopy(snapshot)
    allocation = allocate_snapshot(snapshot, hints=RULES, **options)
    assert_sound(snapshot, allocation)
    assert snapshot == untouched
    assert allocate_snapshot(snapshot, hints=RULES, **options) == allocation


@settings(max_examples=60)
@given(clusters(most_nodes=3, most_pods=6), objectives)
def test_exact_matches_brute_force(snapshot, objective):
    # The start is as poor as it can be made, so that CP-SAT has to find the answer.
    allocation = allocate_snapshot(
        snapshot, method="exact", objective=objective, population=2, generations=0, moves=0
    )
    best = max(standing(snapshot, placed, objective) for placed in every_assignment(snapshot))
    assert standing(snapshot, allocation.placed, objective) == best
    assert allocation.optimal and allocation.gap == 0


@given(clusters(hints=True), objectives)
def test_hints_never_lower_the_objective(snapshot, objective):
    plain = replace(snapshot, pods=[replace(each, hint="") for each in snapshot.pods])
    hinted, unhinted = (
        allocate_snapshot(each, method="genetic", objective=objective, hints=RULES, **QUICK).placed
        for each in (snapshot, plain)
    )
    assert standing(snapshot, hinted, objective) >= standing(snapshot, unhinted, objective)
