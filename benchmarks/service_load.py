"""Servers on loopback, load from `wrk`, and the memory that they take. Run alone, it is the bare server."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
from fastapi import FastAPI, Response
from prometheus_client.parser import text_string_to_metric_families

from api.http import server

_REPORT = """
function done(summary, latency)
  local e = summary.errors
  io.write(string.format('[%d, %d, %d, %d]\\n', summary.requests, summary.duration, latency:percentile(99),
    e.status + e.connect + e.read + e.write + e.timeout))
end
"""
_IN_TURN = """
local requests, turn = {}, 0
function init(args)
  for path in io.lines(args[1]) do requests[#requests + 1] = wrk.format("GET", path) end
  turn = math.floor(tonumber(args[2]) * #requests)
end
function request()
  turn = turn % #requests + 1
  return requests[turn]
end
"""
_DISTINCT = """
local path, turn
function init(args) path, turn = args[1], tonumber(args[2]) end
function request()
  turn = turn + 1
  return wrk.format("GET", string.format(path, turn % 1009 + 1, math.floor(turn / 1009) + 1))
end
"""


@dataclass(frozen=True)
class Load:
    requests: int
    duration_us: int
    p99_us: int
    failures: int

    @property
    def per_second(self) -> float:
        return self.requests / self.duration_us * 1e6


@dataclass(frozen=True)
class Server:
    url: str
    pid: int
    folder: Path

    def hits(self, paths: Path, seconds: int, start: float = 0) -> Load:
        """The file's paths in turn, from that share of the way through it."""
        load = finish(self._wrk("hits", _IN_TURN, 8, seconds, paths, start))
        if load.failures:
            sys.exit(f"{load.failures} requests for stored answers failed")
        return load

    def start_misses(self, path: str, first: int, connections: int, seconds: int) -> "subprocess.Popen[str]":
        """The two `%d` in the path get a pair that no number before `first` gave."""
        return self._wrk("misses", _DISTINCT, connections, seconds, path, first)

    def _wrk(
        self, name: str, lua: str, connections: int, seconds: int, *arguments: object
    ) -> "subprocess.Popen[str]":
        script = self.folder / f"{name}.lua"
        script.write_text(lua + _REPORT)
        options = ["-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=60s", f"--script={script}"]
        return subprocess.Popen(
            ["wrk", *options, self.url, "--", *map(str, arguments)], stdout=subprocess.PIPE, text=True
        )

    def gauge(self, name: str) -> float:
        text = httpx.get(f"{self.url}/metrics", timeout=60, trust_env=False).text
        families = {family.name: family for family in text_string_to_metric_families(text)}
        return families[f"tilewright_{name}"].samples[0].value

    def memory_mb(self) -> float:
        """Resident, with its child processes. Pages that they share count once for each."""
        pages = sum(int(text.split()[1]) for text in self._of_each_process("statm"))
        return pages * os.sysconf("SC_PAGE_SIZE") / 1e6

    def cpu_s(self) -> float:
        """Give the processor time so far, with that of its child processes."""
        fields = (text.rpartition(")")[2].split() for text in self._of_each_process("stat"))
        return sum(int(ticks) for each in fields for ticks in each[11:15]) / os.sysconf("SC_CLK_TCK")

    def _of_each_process(self, file: str) -> list[str]:
        lists = Path(f"/proc/{self.pid}/task").glob("*/children")
        pids = [self.pid, *(child for path in lists for child in path.read_text().split())]
        return [Path(f"/proc/{pid}/{file}").read_text() for pid in pids]


def finish(wrk: "subprocess.Popen[str]") -> Load:
    return Load(*json.loads(wrk.communicate()[0].splitlines()[-1]))


@contextmanager
def running(folder: Path, arguments: Sequence[str]) -> Iterator[Server]:
    """A Python module that prints its URL as `serve --json` does."""
    with subprocess.Popen([sys.executable, "-m", *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield Server(json.loads(process.stdout.readline())["url"], process.pid, folder)
        finally:
            process.terminate()


def serve_ready_bytes(body: bytes) -> None:
    app = FastAPI()

    @app.get("/v1/tiling")
    async def ready() -> Response:
        return Response(body, media_type="application/json")

    with server.listen("127.0.0.1", 0) as listener:
        print(json.dumps({"url": server.url_of(listener)}), flush=True)
        server.run(app, listener)


if __name__ == "__main__":
    serve_ready_bytes(sys.argv[1].encode())
