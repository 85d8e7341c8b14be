"""What the forms call their fields, so that a message names the field that the user sees."""

import re

from search_spaces import FieldError, InputError

LABELS = {
    "active_groups": "Active groups",
    "against": "Earlier profile",
    "batch": "Batch",
    "bias": "Bias",
    "budget": "Trials a problem",
    "campaign": "Campaign",
    "dtype": "Type",
    "ep": "Expert parallel",
    "file": "File",
    "format_a": "Format of A",
    "format_b": "Format of B",
    "format_c": "Format of C",
    "groups": "Groups",
    "ib_share": "IBShare",
    "intra_block": "Intra-block sum",
    "k": "K of the shape",
    "kernel": "Kernel",
    "l2": "L2",
    "m": "M of the shape",
    "max_cores": "Cores of the SoC",
    "minutes": "Minutes in all",
    "n": "N of the shape",
    "name": "Name",
    "out_dtype": "Output",
    "quant": "Scales",
    "runner": "Runner",
    "shape": "Shape",
    "soc": "SoC",
    "source": "Source",
    "sparse": "2:4 sparse B",
    "tf32": "TF32",
    "tokens": "Tokens",
    "tp": "Tensor parallel",
    "trans_a": "Transposed A",
    "trans_b": "Transposed B",
    "wall_time_s": "Minutes in all",
    "weight_dtype": "Weights",
    "workload": "Workload",
    "from_demand": "Demand",
    "problems": "Problems",
}
_OPTION = re.compile(r"`[^`]*`|(?<![^ (])--([a-z][a-z0-9-]*)")


def in_form_words(text: str) -> str:
    """Put the forms' labels in place of the command line's options. A command in backticks stays whole."""

    def label(option: re.Match[str]) -> str:
        name = (option[1] or "").replace("-", "_")
        return f"“{LABELS[name]}”" if name in LABELS else option[0]

    return _OPTION.sub(label, text)


def error_text(error: InputError) -> str:
    """Word an error for a page."""
    if isinstance(error, FieldError):
        return f"{LABELS.get(error.field, error.field)}: {in_form_words(error.reason)}"
    return in_form_words(str(error))
