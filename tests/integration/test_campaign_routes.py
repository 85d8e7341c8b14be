import json

import pytest
from fastapi.testclient import TestClient

from api.service.app import create_app
from tests.support.processes import TOKEN
from tuner import campaigns

SIGNED = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
SHAPE = {"m": 64, "n": 64, "k": 64}
BODY = {"soc": "910b3", "problems": ["64x64x64"]}


@pytest.fixture
def client(any_db):
    return TestClient(create_app(any_db, TOKEN))


def post(client, **changes):
    return client.post("/v1/campaigns", content=json.dumps(BODY | changes), headers=SIGNED)


def test_start_list_show_cancel_and_resume(client):
    problems = ["64x64x64", SHAPE | {"calls": 4}, SHAPE | {"trans_b": True}, SHAPE | {"dtype": "fp4"}]
    reply = post(client, problems=problems, max_cores=8, runner="NPU", budget=5, wall_time_s=60, name="夜")
    made, path = reply.json(), reply.headers["Location"]
    assert reply.status_code == 201
    expected = {"state": "queued", "total": 2, "soc": "Ascend910B3", "max_cores": 8, "runner": "npu"}
    assert (expected | {"budget": 5, "wall_time_s": 60, "name": "夜"}).items() <= made.items()
    assert [item["problem"] for item in made["skipped"]] == ["64x64x64 fp4 NN"]
    assert client.get(path).json() == made

    newer = post(client).json()["id"]
    assert [item["id"] for item in client.get("/v1/campaigns").json()["items"]] == [newer, made["id"]]
    assert [item["id"] for item in client.get("/v1/campaigns?offset=1").json()["items"]] == [made["id"]]
    assert client.post(f"{path}/cancel", headers=SIGNED).json()["state"] == "cancelled"
    assert client.post(f"{path}/resume", headers=SIGNED).json()["state"] == "queued"


def test_no_write_without_the_token(client, any_db):
    path = post(client).headers["Location"]
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        for route in ("/v1/campaigns", f"{path}/cancel", f"{path}/resume", "/v1/campaigns/99/cancel"):
            assert client.post(route, json=BODY, headers=headers).status_code == 401
    assert [item.state for item in campaigns.list_campaigns(any_db)] == ["queued"]


def test_bad_input_gets_a_422_that_names_the_field(client, any_db, tmp_path):
    real_file = tmp_path / "layers.csv"
    real_file.write_text("m,n,k\n64,64,64\n")
    cases = [
        ("soc", {"soc": "910z\ud800"}),
        ("kernel", {"kernel": "cutlass\0"}),
        ("l2", {"l2": "tepid"}),
        ("max_cores", {"max_cores": 0}),
        ("runner", {"runner": "gpu"}),
        ("budget", {"budget": 0}),
        ("seed", {"seed": 2**31}),
        ("wall_time_s", {"wall_time_s": float("nan")}),
        ("name", {"name": "a\0b"}),
        ("name", {"name": "\ud800"}),
        ("replay", {"replay": str(real_file)}),
        ("problems", {"problems": []}),
        ("problems", {"problems": ["1x1x1"] * (campaigns.MAX_PROBLEMS + 1)}),
        ("problems", {"kernel": "catlass.quant"}),
        ("problems.0", {"problems": [str(real_file)]}),
        ("problems.0", {"problems": [SHAPE | {"calls": 10**17}]}),
        ("problems.1.k", {"problems": [SHAPE, {"m": 1, "n": 1}]}),
        ("problems.0.calls", {"problems": [SHAPE | {"calls": 0}]}),
        ("problems.0.observed_us", {"problems": [SHAPE | {"observed_us": 1e308}]}),
        ("problems.0.colour", {"problems": [SHAPE | {"colour": "red"}]}),
    ]
    for field, changes in cases:
        reply = post(client, **changes)
        assert (reply.status_code, reply.json()["detail"][0]["loc"]) == (422, ["body", field])
    assert campaigns.list_campaigns(any_db) == []
    assert client.get("/v1/campaigns?colour=red").json()["detail"][0]["loc"] == ["query", "colour"]


def test_an_unknown_campaign_is_a_404(client):
    for campaign in (1, -1, 2**70):
        assert client.get(f"/v1/campaigns/{campaign}").status_code == 404
        assert client.post(f"/v1/campaigns/{campaign}/cancel", headers=SIGNED).status_code == 404
