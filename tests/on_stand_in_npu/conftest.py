"""Cases whose own process has the stand-in torch_npu, which changes torch for good.

Their files are not named `test_*`, so only `tests/integration/test_enable.py` runs them, in a child.
"""

import pytest

import tilewright_client
from tests.support.npu import SOC
from tests.support.winners import record
from tuner.exports import bundle


@pytest.fixture(autouse=True)
def npu():
    import torch
    import torch_npu

    torch.manual_seed(0)
    torch.npu.config.allow_internal_format = True
    yield torch_npu.npu
    torch.npu.chip.capturing = False
    tilewright_client.disable()


@pytest.fixture
def bundled(db, tmp_path, monkeypatch):
    """Gives a function that makes winners of some targets, exports them, and gives the bundle."""
    monkeypatch.setattr(bundle, "_SERVED_TYPES", ())

    def export(*targets, **measured):
        for target in targets:
            record(db, target, **measured)
        bundle.export(db, SOC, tmp_path / "bundle")
        return tmp_path / "bundle"

    return export
