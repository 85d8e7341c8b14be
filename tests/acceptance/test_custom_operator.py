"""The example operator, from `tune` to a launch, against stand-ins for CANN and CATLASS."""

from search_spaces import KERNELS, Problem, get_soc
from tests.support.headers import compile_cpp, needs_compiler, run
from tests.support.processes import ROOT

EXAMPLE, STAND_IN = ROOT / "examples" / "custom_op", ROOT / "tests" / "support" / "custom_op"
VENDOR_HEADERS = (
    "register/op_def_registry.h",
    "tiling/platform/platform_ascendc.h",
    "kernel_operator.h",
    "catlass/arch/arch.hpp",
    "catlass/gemm/block/block_mmad.hpp",
    "catlass/gemm/block/block_swizzle.hpp",
    "catlass/gemm/dispatch_policy.hpp",
    "catlass/gemm/gemm_type.hpp",
    "catlass/gemm/kernel/basic_matmul.hpp",
    "catlass/layout/layout.hpp",
)
TYPES = {"fp16": (1, [2, 2]), "int8": (2, [1, 4])}
"""CANN's number for each, and the bytes of an input and an output element."""


@needs_compiler
def test_the_example_operator_launches_the_tuned_tiles(cli, tmp_path):
    target = ("--soc", "910b3", "--kernel", "catlass.basic")
    answers = cli.json("tune", EXAMPLE / "problems.csv", *target, "--runner", "model")
    assert cli.json("export", "cpp", *target, "--max-variants", 4, "-o", "tilings.h")[0]["rows"] == 4
    for name in VENDOR_HEADERS:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text('#include "stand_in.h"\n')
    compile_cpp(
        *(
            "-std=c++11",
            "-D_GLIBCXX_USE_CXX11_ABI=0",
            "-I.",
            f"-I{STAND_IN}",
            f"-I{ROOT / 'clients' / 'cpp'}",
        ),
        *(*EXAMPLE.glob("op_*/*.cpp"), STAND_IN / "launch.cpp", "-o", "launch"),
        cwd=tmp_path,
    )

    kernel, soc = KERNELS["catlass.basic"], get_soc("910b3")
    problems = [Problem.parse(answer["problem"]) for answer in answers]
    problems += [Problem(m, n, 4096, dtype=dtype) for m, n in ((333, 4096), (5, 77)) for dtype in TYPES]
    launches = run(tmp_path / "launch", [f"{p.m} {p.n} {p.k} {TYPES[p.dtype][0]} 20" for p in problems])
    tilings = []
    for p, (blocks, workspace, data_bytes, *seen) in zip(problems, launches, strict=True):
        assert (workspace, data_bytes, seen[:5]) == (16 << 20, 16, [p.m, p.n, p.k, *TYPES[p.dtype][1]])
        tilings.append(dict(zip(kernel.knob_names, [*seen[5:], 1, blocks], strict=True)))
        assert not kernel.violations(p, soc, tilings[-1])
    assert tilings[:4] == [answer["tiling"] for answer in answers]

    fp32, empty, too_few_cores = "16 64 64 0 20", "0 64 64 1 20", "2048 4096 4096 1 2"
    assert run(tmp_path / "launch", [fp32, empty, too_few_cores]) == [[], [], []]
