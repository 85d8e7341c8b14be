"""A SoC's answers and fallbacks in one JSON document, from which a client answers with no service."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from pathlib import Path
from typing import Any

from db import Answer, Database
from db.answer_rows import AnswerRow
from db.answers import NO_TIME
from search_spaces import KERNELS, L2, Problem, Soc, Target
from search_spaces.problem import CHOICES
from tuner.answers import Resolver
from tuner.answers.fallbacks import Fallbacks, fallbacks
from tuner.answers.layers import Layer
from tuner.answers.ranges import Range
from tuner.exports.output import Report, workload_problems, write_atomically
from tuner.runners.processes import ctrl_c_held, process_pool, usable_cores

FORMAT = "tilewright-snapshot"
VERSION = 1
"""Raised only for a change that an older client would misread. New names need none."""
MOST_LAYERS = 64
FINE_LAYERS = 16
"""Fine ranges for a whole family take most of a second, so only the slowest layers get them."""
_COVERS_PER_PROCESS = 18
"""A process takes longer to start than fewer kernels of fewer layers take to cover."""

LayerKey = tuple[L2, str]
"""The L2 policy, and a problem's key from N on."""
LayerRanges = Mapping[LayerKey, Mapping[str, list[Range]]]


def export(db: Database, soc: Soc, path: Path, *, workload: str | None = None) -> Report:
    """Write the file. Outdated predictions are made again for it, and the database is only read."""
    resolver = Resolver.load(db, soc)
    own = resolver.stored_targets(soc, problems=workload_problems(db, soc, workload))
    rows = served(resolver, own, predict=True)
    layers = tuned_layers(resolver, soc, rows)
    ranges = dict(zip(layers, _all_ranges(list(layers.values())), strict=True))
    write_atomically(path, document(soc, rows, fallbacks(soc, resolver.failed), basis(resolver, soc), ranges))
    notes = [] if rows else [f"{soc.key} has no answers, so the snapshot holds only fallbacks."]
    if len(layers) > FINE_LAYERS:
        notes.append(
            f"Beyond the {FINE_LAYERS} slowest layers, {len(layers) - FINE_LAYERS} have coarse ranges of M."
        )
    return Report((path,), len(rows), tuple(notes))


def _all_ranges(layers: Sequence[Layer]) -> list[dict[str, list[Range]]]:
    """Work out each layer's ranges, in several processes where there is enough to do."""
    work = sum(len(layer.measured) for layer in layers if not layer.coarse)
    processes = min(usable_cores(), work // _COVERS_PER_PROCESS)
    if processes < 2:
        return [layer.all_ranges() for layer in layers]
    pool = process_pool(processes)
    try:
        with ctrl_c_held():
            results = pool.map(Layer.all_ranges, layers)
        return list(results)
    except BrokenProcessPool:
        raise ChildProcessError("a process that works out ranges of M was killed") from None
    finally:
        pool.shutdown(cancel_futures=True)


def tuned_layers(resolver: Resolver, soc: Soc, rows: Iterable[AnswerRow]) -> dict[LayerKey, Layer]:
    """Give the layers of these rows that have ranges, each for the kernels that it was tuned with."""
    times: defaultdict[LayerKey, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    loads = {}
    for row in rows:
        key = row.l2, row.problem.partition("x")[2]
        times[key][row.kernel] += row.time_us
        loads[key] = row.active_groups
    layers: dict[LayerKey, Layer] = {}
    for l2, name in sorted(times, key=lambda key: (-min(times[key].values()), key)):
        problem = replace(Problem.from_key(f"1x{name}"), active_groups=loads[l2, name])
        layer = Layer.of(resolver, soc, [KERNELS[kernel] for kernel in sorted(times[l2, name])], problem, l2)
        if layer.measured:
            layers[l2, name] = replace(layer, coarse=len(layers) >= FINE_LAYERS)
        if len(layers) == MOST_LAYERS:
            break
    return layers


def basis(resolver: Resolver, soc: Soc) -> str:
    """Name all that a client's remembered predictions rest on, so that it forgets them when that changes."""
    kernels = [
        (kernel.name, kernel.legality_digest(), dict(kernel.own_versions))
        for kernel in list(KERNELS.values())
    ]
    facts = resolver.models.for_soc(soc).version, resolver.failed.on_chip(soc.name).listed(), kernels
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def served(resolver: Resolver, targets: Sequence[Target], *, predict: bool = False) -> list[AnswerRow]:
    """Give what a lookup of each target would. The model runs only with `predict`, for the SoC's own rows."""
    found: list[Answer] = []
    for target in targets:
        if answer := resolver.stored_answer(target):
            found.append(answer)
        elif predict and any(row.soc == target.soc.key for row in resolver.stored.candidates(target)):
            found += resolver.each([target])
    return [AnswerRow.of(answer) for answer in found if answer.time_us != NO_TIME]


def document(
    soc: Soc, rows: Sequence[AnswerRow], by_kernel: Fallbacks, basis: str, ranges: LayerRanges
) -> str:
    """Give the JSON. Equal contents give equal text."""
    # Many entries share few tilings and fallbacks, so each is written once and named by its place.
    tilings: dict[str, int] = {}
    shared: dict[str, int] = {}

    def place(table: dict[str, int], text: str) -> int:
        return table.setdefault(text, len(table))

    kernels: dict[str, dict[str, Any]] = {
        name: {
            "types": KERNELS[name].types,
            "kinds": kinds and {kind: place(shared, json.dumps(vars(f))) for kind, f in kinds.items()},
            **({"any_kind": True} if KERNELS[name].own_versions else {}),
            "answers": {"cold": {}, "warm": {}},
        }
        for name, kinds in by_kernel.items()
    }
    for row in rows:
        tier = "stale" if row.stale else row.source
        entry = place(tilings, row.tiling or "null"), tier, row.time_us, row.stock_us
        kernels[row.kernel]["answers"][row.l2][row.problem] = entry
    layers: dict[str, dict[str, dict[str, list[object]]]] = {}
    for (l2, layer), by_name in ranges.items():
        for name, parts in sorted(by_name.items()):
            layers.setdefault(name, {}).setdefault(l2, {})[layer] = [
                (each.last_m, each.kernel and each.kernel.name, place(tilings, json.dumps(each.tiling)))
                for each in parts
            ]
    content = {
        "format": FORMAT,
        "version": VERSION,
        "soc": soc.name,
        "cores": soc.cube_cores,
        "chip_cores": soc.chip_cores,
        "spellings": CHOICES,
        "tilings": [json.loads(text) for text in tilings],
        "fallbacks": [json.loads(text) for text in shared],
        "kernels": kernels,
        "ranges": layers,
        "basis": basis,
    }
    return json.dumps(content, separators=(",", ":"))
