"""Small profiles and model configurations, written as their tools write them."""

import csv
import io
import json

from tuner.workloads import WorkloadOptions, read_upload

PROFILE_HEADER = [
    *("Type", "Duration(us)", "Input Shapes", "Input Data Types", "Input Formats"),
    *("Output Shapes", "Output Data Types", "Output Formats"),
]
LLAMA3_8B = {
    "model_type": "llama",
    "torch_dtype": "bfloat16",
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "num_hidden_layers": 32,
    "vocab_size": 128256,
}


def operator(op_type, inputs, output, dtypes="FLOAT16;FLOAT16", out="FLOAT16", formats="ND;ND", time_us=10):
    return [op_type, time_us, f'"{inputs}"', dtypes, formats, f'"{output}"', out, "ND"]


def profile_text(*rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([PROFILE_HEADER, *rows])
    return text.getvalue()


def read_text(text, name="file.csv", **options):
    content = text if isinstance(text, bytes) else text.encode()
    return read_upload(name, io.BytesIO(content), WorkloadOptions(**options))


def read_config(config, **options):
    return read_text(json.dumps(config), "config.json", **options)


def calls_by_key(workload):
    return {entry.problem.key: entry.usage.calls for entry in workload.entries}
