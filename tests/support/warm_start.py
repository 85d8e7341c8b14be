"""Runs the command line in processes that are forked from one which has already imported it.

Importing and loading the compiled model take a command some two seconds, and the tests run hundreds. Each
still gets a process, a folder, an environment and output files of its own.
"""

import atexit
import gc
import json
import os
import subprocess
import sys
import tempfile
import threading
from importlib import import_module
from pathlib import Path

_IMPORTED = ("alembic.command", "jinja2", "rich.progress", "tuner.formats.importing", "tuner.search.run")
_idle = []
_lock = threading.Lock()


def run(args, cwd, env):
    """Give what `subprocess.run` would for `python -m tilewright`."""
    with _lock:
        parent = _idle.pop() if _idle else None
    if parent is None:
        line = [sys.executable, "-m", __name__]
        parent = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, text=True)
        atexit.register(parent.kill)
    with tempfile.TemporaryDirectory() as folder:
        request = {"args": args, "cwd": str(cwd), "env": env, "output": folder}
        print(json.dumps(request), file=parent.stdin, flush=True)
        code = int(parent.stdout.readline())
        _idle.append(parent)
        return subprocess.CompletedProcess(args, code, *(Path(folder, name).read_text() for name in "12"))


def _next_request():
    """Return only in a forked child, with its request."""
    for line in sys.stdin:
        if (child := os.fork()) == 0:
            return json.loads(line)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    sys.exit()


def _serve():
    cli = import_module("tilewright.cli")
    cli.build_app()
    for name in _IMPORTED:
        import_module(name)
    import_module("tuner.cost_model").CostModel().warm_up()
    request = _next_request()
    gc.freeze()  # Or the exit would walk, and so copy, all that was imported.
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    tempfile.tempdir = None
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for stream in (1, 2):
        os.dup2(os.open(Path(request["output"], str(stream)), os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
    sys.argv = ["tilewright", *request["args"]]
    cli.main()


if __name__ == "__main__":
    _serve()
