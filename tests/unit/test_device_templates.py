"""Every device template, whole, through a C++ compiler with the stand-in's declarations."""

from importlib.resources import files

import pytest

from search_spaces import get_soc
from tests.support import npu
from tilewright_client._npu.build import CompileError, Compiler
from tuner.runners.npu.survey import survey_targets

TARGETS = [target for name in ("910b3", "950PR_9599") for target in survey_targets(get_soc(name))]
TEMPLATED = [target for target in TARGETS if hasattr(target.kernel, "device_template")]
BASES = {"kernel", "adapted", "run_time"}


def source_of(target):
    return target.kernel.device_program(target.problem, target.soc, target.stock()).source


def template_of(target):
    return target.kernel.device_template(target.problem, target.soc)


@pytest.fixture
def compiler(tmp_path, monkeypatch):
    npu.use_npu(monkeypatch, tmp_path)
    return Compiler(2201)


def test_doctor_all_reaches_every_template():
    folder = files("search_spaces.kernels.catlass") / "device_templates"
    present = {
        file.name.removesuffix(".cpp.j2") for file in folder.iterdir() if file.name.endswith(".cpp.j2")
    }
    assert set(map(template_of, TEMPLATED)) == present - BASES


@npu.needs_stand_ins
def test_each_template_compiles_and_the_compiler_reads_all_of_it(compiler):
    for target in {template_of(target): target for target in TEMPLATED}.values():
        compiler.build(source_of(target))
    for old, new in (
        ("struct Plan {", "THIS IS NOT C++\nstruct Plan {"),
        ("call.a, ", ""),
        ("arch.hpp", "ark.hpp"),
    ):
        with pytest.raises((CompileError, RuntimeError), match="error"):
            compiler.build(source_of(TEMPLATED[0]).replace(old, new))


@pytest.mark.slow
@npu.needs_stand_ins
def test_every_form_of_each_template_compiles(compiler):
    for source in set(map(source_of, TEMPLATED)):
        compiler.build(source)
