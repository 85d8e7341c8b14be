"""Small profiles in the profiler's own format."""

import csv

HEADER = [
    *("Stream ID", "Name", "Type", "Duration(us)", "Block Dim"),
    *(f"{side} {part}" for side in ("Input", "Output") for part in ("Shapes", "Data Types", "Formats")),
]


def task(op_type, inputs, output, time_us, *, name=None, formats=None, made="ND", blocks="", stream=2):
    count = inputs.count(";") + 1
    return [
        *(stream, name or f"aclnn{op_type}_{op_type}_{op_type}", op_type, time_us, blocks),
        *(f'"{inputs}"', ";".join(["DT_BF16"] * count), formats or ";".join(["ND"] * count)),
        *(f'"{output}"', "DT_BF16", made),
    ]


def linear(m, n, k, time_us, **options):
    """A linear layer's call: its weight is stored N×K."""
    options = {"name": "aclnnMatmul_MatMulV3Common_MatMulV3"} | options
    return task("MatMulV3", f"{m},{k};{n},{k}", f"{m},{n}", time_us, **options)


def write_profile(path, *tasks):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([HEADER, *tasks])
    return path
