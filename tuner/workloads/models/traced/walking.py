"""Reads a decoder's layers off its modules, for a model that transformers builds and cannot run."""

import re
from typing import Any

import torch

from tuner.workloads.models.traced.calls import TraceError, WeightCall
from tuner.workloads.models.traced.recorder import sizes_of

_IN_BLOCK = re.compile(r"\.[0-9]+\.")


def walked_calls(model: Any) -> list[WeightCall]:
    """Take each weight of the blocks, and the head, as used once for each token.

    Raise `TraceError` at anything of which that may not be true.
    """
    head, config = model.get_output_embeddings(), model.config.get_text_config()
    if head is None or model.main_input_name != "input_ids" or model.config.is_encoder_decoder:
        raise TraceError("it is no decoder")
    decoder = model.get_decoder()
    prefix = next(name for name, module in model.named_modules() if module is decoder)
    modules = dict(decoder.named_modules(prefix=prefix))
    if any("cross_att" in name for name in modules):
        raise TraceError("it attends to another input")
    if len(list(decoder.parameters())) != len(list(decoder.named_parameters(remove_duplicate=False))):
        raise TraceError("its blocks share weights")
    calls = []
    for path, parameter in decoder.named_parameters(prefix=prefix):
        owner, _, leaf = path.rpartition(".")
        module, name = modules[owner], path.removesuffix(".weight")
        is_no_matmul = isinstance(module, torch.nn.Conv1d | torch.nn.Embedding) or leaf.endswith("bias")
        if parameter.dim() < 2 or is_no_matmul or not _IN_BLOCK.search(path):
            continue
        parent = modules[name.rpartition(".")[0]]
        n, k = parameter.shape[-2:]
        call = WeightCall(name, n, k, rows=1, input=id(parent), sizes=sizes_of(parent))
        call.bias = getattr(module, "bias" if leaf == "weight" else f"{leaf}_bias", None) is not None
        if parameter.dim() == 3 and owner.endswith(".experts") and config.hidden_size in parameter.shape[1:]:
            width = parameter[0].numel() // config.hidden_size
            call.n, call.k = (config.hidden_size, width) if "down" in leaf else (width, config.hidden_size)
            call.experts, call.rows = len(parameter), config.num_experts_per_tok
        elif ".experts." in path or not (
            type(module) is torch.nn.Linear or name.endswith((".gate", ".router"))
        ):
            raise TraceError(f"the use of {path} is not known")
        calls.append(call)
    n, k = head.weight.shape
    return [*calls, WeightCall("lm_head", n, k, rows=1, bias=head.bias is not None, is_head=True)]
