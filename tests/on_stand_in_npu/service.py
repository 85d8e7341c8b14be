import json

import pytest
import torch
from torch.nn.functional import linear

from tests.support.npu import SOC, npu_environment, target
from tests.support.processes import free_port, wait_for
from tests.support.service import serving
from tests.support.winners import record
from tilewright_client import enable, stats
from tuner.exports import bundle

pytestmark = pytest.mark.filterwarnings("error:Tilewright")
X, W = torch.randn(24, 64).half(), torch.randn(48, 64).half()


def is_taken():
    before = stats()["taken"]
    assert torch.allclose(linear(X, W).float(), X.float() @ W.float().t(), atol=0.02)
    return stats()["taken"] > before


def test_a_miss_becomes_demand_and_after_a_campaign_a_hit(cli, db, tmp_path, monkeypatch):
    """The serving process has no compiler, and its bundle was exported before anything was measured."""
    assert bundle.export(db, SOC, tmp_path / "bundle").rows == 0
    worker_host = npu_environment(tmp_path, faults=False) | {"STAND_IN_STOCK_US": "100000"}
    monkeypatch.delenv("STAND_IN_FAULTS")
    monkeypatch.setenv("CATLASS_HOME", "")
    with serving(db) as http:
        enable(str(http.base_url), bundle=tmp_path / "bundle", refresh_s=0.1)
        for _ in range(3):
            linear(X, W)
        assert stats()["reasons"] == {"no_winner": 3}
        [wanted] = wait_for(
            lambda: [each for each in http.get("/v1/demand").json()["items"] if each["calls"] == 3]
        )
        assert (wanted["kernel"], wanted["problem"]["n"]) == ("catlass.dynamic", 48)
        cli("campaign", "start", "--from-demand", "--runner", "npu", "--budget", 3)
        with cli.background("worker", "--runner", "npu", **worker_host):
            wait_for(is_taken)


def test_the_service_sends_no_code_and_a_library_can_come_later(db, bundled, tmp_path, monkeypatch):
    folder = bundled()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty cache"))
    record(db, target("catlass.basic", "24x48x64", trans_b=True))
    with serving(db) as http:
        reply = http.get("/v1/winners")
        assert len(reply.json()["chips"]["Ascend910B3"]["winners"]) == 1 and "#include" not in reply.text
        assert http.get("/v1/winners", headers={"If-None-Match": reply.headers["ETag"]}).status_code == 304
        assert json.loads(http.get("/v1/winners?l2=warm").text)["chips"] == {}
        enable(str(http.base_url), bundle=folder, refresh_s=0.1)
        with pytest.warns(RuntimeWarning, match="source is not on this host"):
            assert not is_taken()
        bundled()
        wait_for(is_taken)


def test_the_bundle_serves_while_the_service_is_down(bundled):
    folder = bundled(target("catlass.basic", "24x48x64", trans_b=True))
    with pytest.warns(RuntimeWarning, match="the service gave no answer"):
        assert enable(f"http://127.0.0.1:{free_port()}", bundle=folder)
    assert is_taken()
