"""A PostgreSQL server of the tests' own, in a temporary folder."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

PASSWORD = "open-sesame-5309"


class Server:
    def __init__(self, folder):
        self._data = folder / "data"
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(folder, self._user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"postgresql://explorer:{PASSWORD}@127.0.0.1:{self.port}/runs"
        (folder / "password").write_text(PASSWORD)
        access = "--username=admin", f"--pwfile={folder / 'password'}", "--auth=scram-sha-256"
        self._run("initdb", "--no-sync", "--encoding=UTF8", "--locale=C", *access)
        with (self._data / "postgresql.conf").open("a") as settings:
            settings.write(f"port = {self.port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\n")

    def add_user(self):
        """Like a lab's, it is no superuser."""
        with psycopg.connect(f"postgresql://admin:{PASSWORD}@127.0.0.1:{self.port}/postgres", autocommit=True) as admin:
            admin.execute(f"CREATE ROLE explorer LOGIN PASSWORD '{PASSWORD}'")
            admin.execute("CREATE DATABASE runs OWNER explorer")

    def start(self):
        self._run("pg_ctl", "start", "--log", self._data / "log")

    def crash(self):
        """It writes nothing more, and recovers from its log when it starts again."""
        if (self._data / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--mode=immediate")

    def _run(self, name, *arguments):
        in_debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
        program = in_debian[-1] if in_debian else shutil.which(name)
        assert program, "These tests need PostgreSQL's server: apt-get install postgresql"
        line = [program, *arguments, "--pgdata", self._data]
        subprocess.run(line, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)


@contextmanager
def running_server():
    with tempfile.TemporaryDirectory(prefix="goexplore-postgres-") as folder:
        server = Server(Path(folder))
        try:
            server.start()
            server.add_user()
            yield server
        finally:
            server.crash()
