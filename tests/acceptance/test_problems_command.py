import json

from tests.support.workload_files import LLAMA3_8B


def test_json_is_a_flat_line_for_each_problem_and_nothing_else(cli, shared):
    done = cli("problems", shared / "profiles" / "longcat_decode_a3_int8_nz_kernel_details.csv", "--json")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert (len(lines), sum(line["calls"] for line in lines)) == (9, 167)
    assert not any(isinstance(value, dict | list) for line in lines for value in line.values())
    assert {line["bank_reach"] for line in lines} == {"no", "unknown"}
    assert "Not tunable: MlaPrologV3 (28 calls" in done.stderr
    assert "Share of the profile's time" in done.stderr


def test_a_model_folder_is_shown_with_what_the_kernel_refuses(cli, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA3_8B))
    options = "--tp", 2, "--tokens", "1,16", "--quant", "w8a8", "--soc", "910b3", "--kernel", "catlass.basic"
    shown = cli("problems", ".", *options).stdout
    assert "10 problems of 258 calls." in shown
    assert "gate_up_proj" in shown
    assert shown.count("Not tunable") == 8


def test_a_broken_file_gets_one_message_and_no_output(cli, tmp_path):
    (tmp_path / "list.csv").write_text("m,n,k\n1,2,3\n1,two,3\n")
    done = cli("problems", "8x8x8", "list.csv", "--json", code=2)
    assert done.stdout == ""
    assert done.stderr == "error: list.csv, line 3, column n: 'two' is not a whole number in plain digits\n"
