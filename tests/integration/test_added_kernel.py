"""A kernel that is one file outside the tree, registered while the service is already running."""

import importlib

import pytest

from search_spaces import FieldError, Problem, get_kernel, get_soc, register
from search_spaces.registry import unregister
from tests.support.headers import Header, needs_compiler
from tests.support.processes import wait_for
from tests.support.service import serving
from tilewright_client import Client
from tuner.exports import cpp
from tuner.runners.model import ModelRunner
from tuner.search import Budget
from tuner.search.tuning import tune_jobs
from tuner.workloads import WorkloadOptions, plan, read_workload

SOC = get_soc("910b3")
SOURCE = """
from search_spaces import Kernel, Knob, Rule, Schedule, Table, register


class Strips(Kernel):
    name = "acme.strips"
    archs = (2201,)
    types = {"fp16": ("fp16",)}
    knobs = (Knob("rows"), Knob("depth"))
    rules = (Rule("FIT", "rows divides M", lambda p, soc, t: p.m % t.rows == 0),)

    def stock(self, p, soc):
        return {"rows": 16, "depth": 16}

    def seeds(self, p, soc):
        return Table({"rows": [16, 32, 64, 128]}).cross(depth=[16, 32, 64])

    def schedule(self, p, soc, t):
        return Schedule.of(p, cores=soc.cube_cores, task_m=t.rows, task_n=128, l1_ka=t.depth, l0_k=t.depth)


register(Strips())
"""


@needs_compiler
def test_it_is_tuned_served_and_exported_with_no_other_edit(db, tmp_path, monkeypatch, request):
    (tmp_path / "acme_strips.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    with serving(db) as http:
        importlib.import_module("acme_strips")
        request.addfinalizer(lambda: unregister("acme.strips"))
        work = plan(read_workload(["1088x2048x1024"], WorkloadOptions()), SOC, "acme")
        [tuned] = tune_jobs(db, ModelRunner(), work.jobs, Budget())
        best = tuned.outcome.answer.tiling
        assert best["rows"] == 64

        query = {"soc": "910b3", "kernel": "acme", "m": 1088, "n": 2048, "k": 1024}
        assert http.get("/v1/tiling", params=query).json()["tiling"] == best
        assert http.get("/v1/tiling", params=query | {"m": 48}).json()["tiling"]["rows"] == 16
        assert "rows=64" in http.get("/?kernel=acme").text
        assert http.get("/problem?soc=910b3&kernel=acme&shape=1088x2048x1024").status_code == 200
        wait_for(lambda: "1088x2048x1024" in http.get("/v1/snapshot?soc=910b3").text)
        (tmp_path / "snapshot.json").write_bytes(http.get("/v1/snapshot?soc=910b3").content)
    with Client(snapshot=tmp_path / "snapshot.json") as client:
        assert client.lookup(1088, 2048, 1024, kernel="acme.strips").tiling == best
    cpp.export(db, SOC, tmp_path / "strips.h", kernel="acme.strips")
    header = Header(tmp_path / "strips.h", get_kernel("acme.strips"))
    stored, unchecked = header.ask([Problem(1088, 2048, 1024), Problem(1000, 2048, 1024)])
    assert (stored.tiling, unchecked.source) == (best, "refused")


def test_a_built_in_family_cannot_be_taken():
    with pytest.raises(FieldError, match="built-in family"):
        register(get_kernel("catlass.basic"))
