"""Kernel files whose commands are short shell scripts, so that a trial takes milliseconds."""

from search_spaces.registry import added_kernels, unregister
from tilewright.tuning import tune

KNOBS = """
name = "acme.gemm"
rules = ["m % rows == 0"]
[knobs]
rows = [1, 2, 4, 8, 16, 32]
depth = [1, 2, 3, 4, 5, 6]
[stock]
rows = 1
depth = 1
"""
MEASURE = """
[measure]
sources = ["*.sh"]
run = ["sh", "bench.sh", "{rows}", "{depth}", "{m}", "{n}", "{k}"]
"""
BOWL = 'echo "$@" >> ran.log; echo time_us=$((100 + ($1 - 8) * ($1 - 8) + 9 * ($2 - 4) * ($2 - 4)))\n'
BEST = {"rows": 8, "depth": 4}


class Lab:
    """A folder with a kernel's files and a database."""

    def __init__(self, folder):
        self.folder, self.path, self.db = folder, folder / "gemm.toml", folder / "tilewright.db"

    def write(self, text=KNOBS + MEASURE, script=BOWL):
        self.path.write_text(text)
        (self.folder / "bench.sh").write_text(script)
        return self.path

    def tune(self, shapes="64x64x64", **options):
        return tune(shapes, **{"soc": "cpu", "kernel": self.path, "db": self.db, "budget": 20} | options)

    def lines(self, name):
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []


def forget_kernels():
    """Leave this process as a new one is."""
    for kernel in added_kernels():
        unregister(kernel.name)
