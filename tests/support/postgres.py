"""A real PostgreSQL cluster of the tests' own, which they may stop and start."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psutil
import psycopg

from tests.support.programs import program
from tests.support.server import eventually, free_port


class Postgres:
    def __init__(self):
        self._pg_ctl = program("pg_ctl", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        self._folder = tempfile.mkdtemp(prefix="gateway-postgres-")
        if self._user:
            shutil.chown(self._folder, self._user)
        self.port = free_port()
        self._control("initdb", "-o", "--username=gateway --auth=trust --no-sync --encoding=UTF8 --locale=C")
        self.start()

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -c fsync=off"
        self._control("start", "-l", f"{self._folder}/log", "-o", options)

    def stop(self):
        self._control("stop", "-m", "immediate")

    def new_database(self):
        """Its URL, as Heroku writes one."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(f"postgres://gateway@127.0.0.1:{self.port}/postgres", autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name}")
        return f"postgres://gateway@127.0.0.1:{self.port}/{name}"

    @contextlib.contextmanager
    def frozen(self):
        """Its connections stay open, and nothing answers."""
        postmaster = psutil.Process(int(Path(self._folder, "data/postmaster.pid").read_text().split()[0]))
        postmaster.suspend()
        processes = [postmaster, *postmaster.children()]
        try:
            _signal_all(processes, signal.SIGSTOP)
            yield
        finally:
            _signal_all(processes, signal.SIGCONT)

    @contextlib.contextmanager
    def pgbouncer(self, url):
        """The URL of the same database, through PgBouncer in transaction mode with two sessions."""
        port, settings = free_port(), Path(self._folder, "pgbouncer.ini")
        settings.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port} user=gateway\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )

        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        with subprocess.Popen([program("pgbouncer"), "-q", settings], user=self._user) as pooler:
            try:
                eventually(listens)
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                pooler.kill()

    def close(self):
        if Path(self._folder, "data/postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    def _control(self, *arguments):
        command = [self._pg_ctl, "--silent", "--wait", "-D", f"{self._folder}/data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, stdout=subprocess.DEVNULL, check=True)


def _signal_all(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
