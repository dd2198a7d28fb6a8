from collections import Counter

import pytest

from agmarl.errors import InputError
from agmarl.workloads.episode import HOUR
from agmarl.workloads.scenario import Split
from tests.support import scenario


def test_parts_come_by_their_shares_with_their_own_keys():
    shares = "scenario.shares={default:3,churn:0,tenants:0,drift:0}"
    mixed = scenario(
        "scenario=mixed", shares, "scenario.parts.default.hours=1", "scenario.parts.pressure.hours=2"
    )
    hours = Counter(mixed.episode(seed, Split.TRAIN).horizon / HOUR for seed in range(80))
    assert set(hours) == {1, 2} and 50 <= hours[1] <= 70


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("scenario.shares.chrun=2", "names 'chrun', which is not among"),
        ("scenario.shares={default:0,pressure:0,churn:0,tenants:0,drift:0}", "needs a share above 0"),
        ("scenario.parts.churn.hours=-1", "scenario.parts.churn.hours"),
    ],
)
def test_a_bad_mixture_is_refused(override, message):
    with pytest.raises(InputError, match=message):
        scenario("scenario=mixed", override)
