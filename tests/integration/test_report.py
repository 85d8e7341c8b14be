"""What `report` finds in real profiles, and in small ones that each hold one fault."""

import json

import pytest

from search_spaces import InputError, Problem, get_soc
from tests.support.profiles import linear, task, write_profile
from tilewright.reporting import report
from tuner.cost_model import CostModel
from tuner.report import problem_records, snippets, summary
from tuner.report.case import Case
from tuner.report.changes import author_changes
from tuner.report.estimates import Estimator
from tuner.report.observations import Observation
from tuner.workloads import Entry

SOC = "Ascend910B3"
CONFIG = {
    **{"model_type": "llama", "torch_dtype": "bfloat16", "vocab_size": 128256, "num_hidden_layers": 2},
    **{"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 8, "num_key_value_heads": 8},
}


@pytest.fixture(scope="module")
def training(shared):
    return report(shared / "profiles/llm_train_bf16_kernel_details.csv", soc=SOC)


@pytest.fixture
def study(tmp_path):
    return lambda *tasks: report(write_profile(tmp_path / "profile.csv", *tasks), soc=SOC)


def causes(diagnosis):
    return [finding.cause for finding in diagnosis.findings]


def remedies(made):
    return [remedy.text for each in made.diagnoses for f in each.findings for remedy in f.remedies]


def conversions(made):
    return {each.problem.shape: each.conversion_us for each in made.diagnoses}


def test_the_long_stride_comes_first_and_the_heads_conversions_are_found(training):
    first, second, *_ = training.diagnoses
    assert (first.problem.shape, causes(first)[0]) == ("4096x1024x151936", "long_stride")
    assert "151,936" in first.findings[0].text
    assert "27% busy" in first.findings[0].text
    assert "chunks" in first.findings[0].remedy.text
    assert (second.problem.shape, causes(second)[0]) == ("151936x1024x4096", "format_conversion")
    assert second.conversion_us == pytest.approx(4154.16 + 37.62 + 984.84)
    assert second.observed_us == pytest.approx(5486.44 + second.conversion_us)


def test_a_layers_two_gradients_are_not_taken_for_layers_to_fuse(training):
    assert not any("Fuse" in text for text in remedies(training))


def test_the_figures_agree_with_each_other(training):
    records = problem_records(training)
    stakes = [record["at_stake_us"] for record in records]
    assert stakes == sorted(stakes, reverse=True)
    for r in records:
        assert r["floor_us"] <= r["attainable_low_us"] <= r["attainable_us"] <= r["attainable_high_us"]
        assert r["at_stake_us"] == pytest.approx(r["calls"] * max(r["observed_us"] - r["attainable_us"], 0))
        for f in filter(lambda finding: finding["saving_us"], r["findings"]):
            assert 0 < f["saving_low_us"] <= f["saving_us"] <= f["saving_high_us"]
            assert f["saving_us"] <= r["at_stake_us"] + 1e-6
    largest = (max(f["saving_us"] or 0 for f in r["findings"]) for r in records)
    assert 0 < training.within_reach.us <= sum(largest)


def test_decode_weights_are_bound_by_memory_and_not_badly_tiled(shared):
    made = report(shared / "profiles/longcat_decode_a3_int8_nz_kernel_details.csv", soc="Ascend910_9382")
    weights = [each for each in made.diagnoses if each.problem.format_b == "nz"]
    assert len(weights) == 6
    for each in weights:
        assert "memory_bound" in causes(each)
        assert not any(finding.remedy for finding in each.findings)
    assert not made.warnings


def test_a_weight_that_is_read_far_too_slowly_is_not_excused_as_bound_by_memory(study):
    (each,) = study(linear(32, 10240, 4096, 200)).diagnoses
    assert "unexplained" in causes(each)
    assert "tilewright tune" in each.findings[-1].remedy.how


@pytest.mark.parametrize("shape", ["1x1x1", "16x1280x16384"])
def test_no_gain_from_tuning_is_claimed_over_a_launch_or_a_tiling_of_closed_code(shape):
    (each,) = report(shape, soc=SOC, trans_b=True).diagnoses
    assert not any("tune" in remedy.how for finding in each.findings for remedy in finding.remedies)


def test_the_wrong_chip_gets_a_warning(shared):
    assert "--soc" in report(shared / "profiles/mlp_fp32_op_summary.csv", soc="Ascend310P3").warnings[0]


def test_a_time_that_the_chip_cannot_reach_gets_a_warning(study):
    assert "faster than Ascend910B3 can multiply" in study(linear(4096, 4096, 8192, 500)).warnings[0]


def test_a_profile_of_other_work_is_not_scaled_and_gets_a_warning(tmp_path):
    earlier = write_profile(tmp_path / "earlier.csv", linear(4096, 50257, 768, 3000))
    made = report(write_profile(tmp_path / "now.csv", linear(16, 512, 2048, 40)), soc=SOC, against=earlier)
    assert (made.comparison.scale, made.comparison.earlier_profiled_us) == (1, 3000)
    assert "No matmul of earlier.csv has a match" in made.warnings[0]


def test_a_matmul_near_its_floor_is_told_nothing_and_missing_columns_are_named(study):
    made = study(linear(4096, 4096, 8192, 1000))
    assert [(f.cause, f.remedy) for f in made.diagnoses[0].findings] == [("at_limit", None)]
    assert "near a limit already" in summary.headline(made)[1]
    assert ["no pipe ratios" in made.notes[0], "no block counts" in made.notes[1]] == [True, True]


def test_an_unaligned_side_is_padded_and_the_saving_follows_the_profiled_time(study):
    slow, slower = (study(linear(4096, 50257, 768, time_us)).diagnoses[0] for time_us in (3000, 6000))
    pads = [next(r for r in each.findings[0].remedies if "Pad" in r.text) for each in (slow, slower)]
    assert causes(slow)[0] == "unaligned"
    assert "N from 50,257 to 50," in pads[0].text
    assert pads[0].how.startswith("b = F.pad(b, (0, 0, 0, ")
    assert pads[1].saving.us == pytest.approx(2 * pads[0].saving.us)


def test_idle_cores_quote_the_block_count_and_give_a_command_that_names_the_problem(study):
    (each,) = study(linear(1024, 1280, 4096, 300, blocks=5)).diagnoses
    finding = each.findings[causes(each).index("idle_cores")]
    assert "5 blocks on 20 cube cores" in finding.text
    assert finding.remedy.how.startswith("tilewright tune 1024x1280x4096 --dtype bf16 --trans-b --soc ")
    assert finding.remedy.how.splitlines()[0].endswith("--runner npu")  # Exports take only measured winners.


@pytest.mark.parametrize(("between", "fuses"), [("4,256", True), ("4,1024", False)])
def test_layers_are_fused_unless_a_new_input_was_made_between_them(study, between, fuses):
    other = task("Mul", between, between, 2)
    step = [task("RmsNorm", "4,1024", "4,1024", 3), linear(4, 256, 1024, 9), other, linear(4, 128, 1024, 9)]
    changes = [change for change in summary.top_changes(study(*step * 3)) if "Fuse" in change.text]
    assert [("N = 384" in change.text, len(change.diagnoses)) for change in changes] == [(True, 2)] * fuses


def test_the_seam_between_two_steps_is_not_taken_for_layers_to_fuse(shared, study):
    gelu = task("Gelu", "4,1024", "4,1024", 2)
    step = [*[linear(4, 1024, 1024, 9), gelu] * 3, linear(4, 128, 1024, 9)]
    for made in (study(*step * 5), report(shared / "profiles/mlp_fp32_op_summary.csv", soc=SOC)):
        assert not any("Fuse" in text for text in remedies(made))


def test_a_square_weight_is_not_told_to_transpose_since_a_profile_hides_its_layout():
    p, estimator = Problem(16, 4100, 4100), Estimator(CostModel(), get_soc(SOC))
    listed, profiled = (
        [change.text for change in author_changes(Case(Entry(p), seen, estimator, estimator.default(p)))]
        for seen in (Observation(), Observation(calls=1))
    )
    assert set(listed) - set(profiled) == {"If B is a weight, store it transposed, as N×K."}


def test_copies_that_a_remedy_would_leave_are_not_counted_as_saved(study):
    made = study(
        task("TransData", "384,4096", "256,24,16,16", 500, name="trans_TransData_1", made="FRACTAL_NZ"),
        task("MatMulV3", "256,24,16,16;4096,4224", "384,4224", 60, name="MatMul", formats="FRACTAL_NZ;ND"),
        linear(512, 256, 1024, 12),
        task("Cast", "512,256", "512,256", 50, name="aclnnMatmul_CastAiCore_Cast"),
    )
    assert conversions(made) == {"384x4224x4096": 500, "512x256x1024": 50}
    assert not any(word in text for text in remedies(made) for word in ("Pad", "bank", "type"))


def test_the_top_says_what_is_slow_with_no_predicted_saving_and_what_was_not_judged(study):
    made = study(linear(2048, 4096, 1024, 3000), task("FusedMatmulOfOurOwn", "8,8;8,8", "8,8", 1000))
    top = " ".join(summary.headline(made))
    assert "at stake in 2048x4096x1024 bf16 NT, slower than the model predicts" in top
    assert "cannot judge 25% of the matmul time" in top


def test_nothing_far_from_its_floor_is_called_near_the_limit(training):
    near = [each for each in training.diagnoses if "at_limit" in causes(each)]
    assert all(each.observed_us < 1.7 * each.floor_us for each in near)
    assert all(each.findings[0].text.startswith("Already near") for each in near)


@pytest.mark.parametrize(
    ("key", "axis", "is_gradient"),
    [("8x8x70000", "k", True), ("70000x8x8,trans_a=1", "m", True), ("8x8x70000,trans_b=1", "k", False),
     ("8x70000x8", "n", False)],
)  # fmt: skip
def test_only_a_heads_gradients_are_told_to_split_the_head(key, axis, is_gradient):
    assert ("LM head" in snippets.chunks(Problem.from_key(key), axis, 35072)) == is_gradient


def test_a_conversion_goes_to_the_call_that_launched_it(study):
    ours = {"name": "aclnnMatmul_TransData_TransData"}
    made = study(
        task("MatMulV2", "4,2,16,16;8,4,16,16", "8,2,16,16", 5, name="aclnnMatmul_Common_MatMulV2",
             formats="FRACTAL_NZ;FRACTAL_NZ", made="FRACTAL_NZ"),
        task("TransData", "8,2,16,16", "32,128", 1, formats="FRACTAL_NZ", **ours),
        task("TransData", "99,99", "7,7,16,16", 100, stream=3, **ours),
        task("Transpose", "128,32", "32,128", 1000, name="aclnnInplaceCopy_TransposeAiCore_Transpose"),
        task("Transpose", "128,48", "48,128", 10, name="aclnnMatmul_TransposeAiCore_Transpose"),
        linear(32, 48, 128, 5),
    )  # fmt: skip
    assert conversions(made) == {"32x128x64": 1, "32x48x128": 10}
    remedy = next(each for each in made.diagnoses if each.conversion_us == 10).findings[0].remedy
    assert ("contiguous" in remedy.text, remedy.saving.us) == (True, 10)


def test_in_graph_mode_a_weight_that_is_converted_for_every_call_is_stored_as_nz(study):
    made = study(
        task("TransData", "9,9", "1,1,16,16", 50, name="trans_TransData_0", made="FRACTAL_NZ"),
        task("TransData", "4096,8192", "512,256,16,16", 90, name="trans_TransData_1", made="FRACTAL_NZ"),
        task("MatMul", "8,4096;512,256,16,16", "8,8192", 55, name="MatMul_3", formats="ND;FRACTAL_NZ"),
    )
    assert conversions(made) == {"8x8192x4096": 90}
    assert any("as NZ" in r.text and r.saving.us == 90 for r in made.diagnoses[0].findings[0].remedies)


def test_a_configuration_compares_tp_and_quant(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    made = report(tmp_path / "config.json", soc=SOC, tp=2, tokens=[1])
    times = {(choice.tp, choice.quant): choice.step[1] for choice in made.choices}
    assert [(c.tp, c.quant) for c in made.choices if c.is_current] == [(2, "none")]
    assert (16, "none") not in times  # It has eight heads.
    assert times[1, "none"].us > times[2, "none"].us > times[2, "w8a8"].us
    assert times[2, "none"].us == pytest.approx(made.matmul_us)
    assert {record["observed_us"] for record in problem_records(made)} == {None}


def test_a_list_has_no_choices_and_a_problem_without_a_model_still_has_a_line():
    made = report(["512x512x512"], soc="Ascend310P3", dtype="fp8")
    assert (made.choices, made.diagnoses[0].attainable, made.diagnoses[0].at_stake_us) == ((), None, 0)
    assert causes(made.diagnoses[0]) == ["not_modelled"]


def test_bad_arguments_name_their_cause_and_lose_nothing(tmp_path):
    path = write_profile(tmp_path / "profile.csv", linear(8, 16, 32, 4))
    text = path.read_text()
    with pytest.raises(InputError, match="is an input"):
        report(path, soc=SOC, output=path)
    with pytest.raises(InputError, match="8x8x8 holds no measured matmul"):
        report(path, soc=SOC, against="8x8x8")
    with pytest.raises(InputError, match="needs an NPU's limits"):
        report(path, soc="cpu")
    with pytest.raises(InputError, match="dtipe"):
        report(path, soc=SOC, dtipe="bf16")
    assert path.read_text() == text


@pytest.mark.parametrize("layout", ["", ",trans_b=1", ",trans_a=1", ",trans_a=1,trans_b=1"])
@pytest.mark.parametrize("shape", ["40x100x72", "24x16x70000", "24x70000x16", "70000x16x24"])
def test_the_lines_to_change_keep_the_product(shape, layout):
    torch = pytest.importorskip("torch")
    p, estimator = Problem.from_key(shape + layout), Estimator(CostModel(), get_soc(SOC))
    changes = author_changes(Case(Entry(p), Observation(), estimator, estimator.default(p)))
    random = torch.Generator().manual_seed(0)
    a, b = (torch.randint(-3, 4, sides, generator=random).double() for sides in ((p.m, p.k), (p.k, p.n)))
    stored = {"a": a.mT if p.trans_a else a, "b": b.mT if p.trans_b else b}
    runnable = [change for change in changes if "torch_npu" not in change.how]
    assert runnable
    for change in runnable:
        names = {"torch": torch, "F": torch.nn.functional, **stored}
        exec(change.how, names)
        assert torch.equal(names["c"], a @ b), change.how
