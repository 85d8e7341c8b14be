"""Which plan of the device template each variant of example 102 launches."""

from itertools import product

from search_spaces.kernels.catlass.dynamic.variants import Serial
from search_spaces.schedule import Padding


def launch_plans() -> list[tuple[str, str]]:
    """Give each variant's test and its plan, in C++. All of them go into one library."""
    variants = [(_chosen(serial=Serial.COMMON), "Common"), (_chosen(serial=Serial.SMALL), "Small")]
    for pad_a, pad_b in product((0, Padding.NZ), repeat=2):
        inputs = "Inputs" + f"<{bool(pad_a)}, {bool(pad_b)}>".lower()
        for serial, plan in ((Serial.SPLIT_K, "SplitK"), (Serial.STREAM_K, "StreamK")):
            variants.append((_chosen(serial=serial, pad_a=pad_a, pad_b=pad_b), f"{plan}<{inputs}>"))
        for serial, plan in ((Serial.PADDED, "Padded"), (Serial.STAGED_OUTPUT, "StagedOutput")):
            for pad_c, flag in enumerate(("false", "true")):
                test = _chosen(serial=serial, pad_a=pad_a, pad_b=pad_b, pad_c=pad_c)
                variants.append((test, f"{plan}<{inputs}, {flag}>"))
    return variants


def _chosen(**knobs: int) -> str:
    return " && ".join(f"call->{name} == {int(value)}" for name, value in knobs.items())
