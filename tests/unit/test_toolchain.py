from itertools import pairwise, permutations

from search_spaces import KERNELS
from search_spaces.toolchain import CurrentToolchain

BASIC, CANN = KERNELS["catlass.basic"], KERNELS["cann.matmul"]


def test_releases_sort_as_the_vendor_numbers_them():
    versions = [
        "8.0.RC2",
        "8.0.RC3.alpha001",
        "8.0.RC3",
        "8.0.0",
        "8.1.RC1",
        "8.5.0",
        "8.5.0.post1",
        "8.10.0",
    ]
    for older, newer in pairwise(f"CANN {version}" for version in versions):
        for seen in permutations([older, newer]):
            current = CurrentToolchain.of(BASIC, seen)
            assert (current.is_stale(older), current.is_stale(newer)) == (True, False)


def test_one_version_may_be_spelt_in_several_ways():
    current = CurrentToolchain.of(BASIC, ["CANN 8.5.0", "cann 8.5", "CANN-8.5.0", "cann8.5"])
    assert not any(map(current.is_stale, ["CANN 8.5.0", "cann 8.5", "CANN-8.5.0", "cann8.5", ""]))
    assert current.is_stale("cann8.3")


def test_the_current_toolchain_is_one_that_some_host_has():
    seen = ["CANN 8.5.0, torch_npu 2.6.0", "CANN 8.3.RC1, torch_npu 2.8.0"]
    assert list(map(CurrentToolchain.of(CANN, seen).is_stale, seen)) == [False, True]


def test_digests_have_no_order_but_can_be_pinned():
    seen = ["CANN 8.5.0, CATLASS 0dfcf9df12ab", "CANN 8.5.0, CATLASS 123456789012", "CANN 8.5.0"]
    assert not any(map(CurrentToolchain.of(BASIC, seen).is_stale, seen))
    pinned = CurrentToolchain.of(BASIC, seen, "CATLASS 0dfcf9df12ab")
    assert list(map(pinned.is_stale, seen)) == [False, True, False]
