import pytest
from hypothesis import given
from hypothesis import strategies as st

from agmarl.cluster.quantity import parse_milli, whole_units
from agmarl.errors import InputError


@pytest.mark.parametrize(
    ("quantity", "milli"),
    [
        ("500m", 500),
        ("1.1", 1100),
        (".5", 500),
        ("5.", 5000),
        ("+2", 2000),
        ("-0", 0),
        (2, 2000),
        (0.1, 100),
        ("1n", 1),
        ("1500u", 2),
        ("1k", 10**6),
        ("1M", 10**9),
        ("1G", 10**12),
        ("1T", 10**15),
        ("1P", 10**18),
        ("1E", 10**21),
        ("1Ki", 1_024_000),
        ("1.5Gi", 1_610_612_736_000),
        ("1Ei", 2**60 * 1000),
        ("129e6", 129 * 10**9),
        ("1E3", 10**6),
        ("25e-2", 250),
        ("1288490188800m", 1_288_490_188_800),
    ],
)
def test_the_grammar(quantity, milli):
    assert parse_milli(quantity) == milli


@pytest.mark.parametrize(
    "text", ["", "1K", "1ki", "1Mb", "1 Gi", "1e", "1e3Mi", "1e1.5", "1,5", "1_0", "0x10", "nan", "\u0663"]
)
def test_what_is_no_quantity(text):
    with pytest.raises(InputError, match="not a Kubernetes quantity"):
        parse_milli(text)


@pytest.mark.parametrize("text", ["-1", "2Ei", "1e999"])
def test_what_no_resource_can_amount_to(text):
    with pytest.raises(InputError, match="out of range"):
        parse_milli(text)


@given(st.integers(0, 2**50))
def test_large_amounts_stay_exact_and_parts_of_a_byte_round_up(count):
    assert whole_units(parse_milli(f"{count}Ki")) == count * 1024
    assert whole_units(parse_milli(f"{count}.001")) == count + 1
