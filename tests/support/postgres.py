"""A PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from tests.support.processes import free_port

PASSWORD = "password-for-tests"


def server_folder():
    """Where `initdb` and `pg_ctl` are. Debian keeps them off the PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return found[-1] and Path(found[-1]).parent


class Postgres:
    def __init__(self, max_connections=200):
        """With None, the limit on connections is PostgreSQL's default."""
        self.limit = f"-N {max_connections}" if max_connections else ""
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="tilewright-pg-"))
        # PostgreSQL refuses to run as root.
        self.user = "postgres" if os.geteuid() == 0 else None
        (self.folder / "password").write_text(PASSWORD)
        if self.user:
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, self.user)
        self._run(
            "initdb",
            "-D",
            "data",
            "-U",
            "tilewright",
            "-A",
            "password",
            "--pwfile",
            "password",
            "-E",
            "UTF8",
            "-N",
        )
        self.start()

    def _run(self, program, *args):
        line = [server_folder() / program, *args]
        subprocess.run(line, cwd=self.folder, user=self.user, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -F {self.limit}"
        self._run("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-D", "data", "-m", "fast")

    def remove(self):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def url(self, name):
        return f"postgresql://tilewright:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def new_database(self, options=""):
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def execute(self, *statements):
        """Run statements as an administrator, whom no `setting` hinders, and give the last one's rows."""
        unhindered = "-c default_transaction_read_only=off -c statement_timeout=0"
        with psycopg.connect(self.url("postgres"), autocommit=True, options=unhindered) as connection:
            cursors = [connection.execute(statement) for statement in statements]
            return cursors[-1].fetchall() if cursors[-1].description else []

    @contextmanager
    def setting(self, name, value):
        """Change a setting of all sessions, those that are open included."""
        self.execute(f"ALTER SYSTEM SET {name} = '{value}'", "SELECT pg_reload_conf()")
        try:
            yield
        finally:
            self.execute(f"ALTER SYSTEM RESET {name}", "SELECT pg_reload_conf()")

    @contextmanager
    def frozen(self):
        """Pause the server's processes, which leaves their connections open and silent."""
        first = int((self.folder / "data" / "postmaster.pid").read_text().split()[0])
        paused = [first, *(pid for (pid,) in self.execute("SELECT pid FROM pg_stat_activity"))]
        _signal_all(paused, signal.SIGSTOP)
        try:
            yield
        finally:
            _signal_all(paused, signal.SIGCONT)


def _signal_all(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
