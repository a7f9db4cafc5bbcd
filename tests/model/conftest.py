"""Databases to execute SQL in. The servers listen only on a socket in a temporary folder, and are skipped if absent."""

import glob
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from datetime import date, datetime

import numpy as np
import pytest
from numpy.testing import assert_allclose

TYPES = {float: "DOUBLE PRECISION", int: "BIGINT", str: "TEXT", bool: "BOOLEAN", date: "DATE", datetime: "TIMESTAMP"}


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.cursor = dialect, connection.cursor()

    def run(self, statement):
        self.cursor.execute(statement)

    def select(self, sql, data, **types):
        """`types` declares columns in the database's own words."""
        quote = "`" if self.dialect == "mysql" else '"'
        columns = (
            f"{quote}{name.replace(quote, 2 * quote)}{quote} {types.get(name) or self._type(values)}"
            for name, values in data.items()
        )
        rows = enumerate(zip(*data.values(), strict=True))
        values = (f"({at}, {', '.join(map(self._literal, row))})" for at, row in rows)
        self.run("DROP TABLE IF EXISTS new_rows")
        self.run(f"CREATE TEMPORARY TABLE new_rows (place INT, {', '.join(columns)})")
        self.run(f"INSERT INTO new_rows VALUES {', '.join(values)}")
        self.run(f"SELECT {sql} FROM new_rows ORDER BY place")
        got = np.array(self.cursor.fetchall(), object)
        assert all(value is None or np.isfinite(float(value)) for value in got.flat)
        return got.astype(float) if got.shape[1] > 1 else got.astype(float)[:, 0]

    def agrees(self, fit, data, rtol=1e-9, atol=0, **types):
        got = self.select(fit.to_sql(self.dialect), data, **types)
        assert_allclose(got, fit.predict(data, unseen="nan"), rtol=rtol, atol=atol)
        return got

    def _type(self, values):
        kind = next(type(value) for value in values if value is not None)
        return "DATETIME(6)" if (kind, self.dialect) == (datetime, "mysql") else TYPES[kind]

    def _literal(self, value):
        if value is None or isinstance(value, bool | int):
            return "NULL" if value is None else str(value)
        text = str(value).replace("\\", "\\\\") if self.dialect == "mysql" else str(value)
        return "'" + text.replace("'", "''") + "'"


def program(name, *folders):
    path = os.pathsep.join([os.environ.get("PATH", ""), *folders])
    return (os.name == "posix" and shutil.which(name, path=path)) or pytest.skip(f"needs {name}")


@contextmanager
def server(command, connect, **how):
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log, **how) as process:
        try:
            connection, deadline = None, time.monotonic() + 60
            while connection is None and process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.05)
                with suppress(Exception):
                    connection = connect()
            if connection is None:
                log.seek(0)
                pytest.fail(f"{command[0]} didn't start: {log.read().decode(errors='replace')}")
            with closing(connection):
                yield connection
        finally:
            process.terminate()


@contextmanager
def postgres(folder):
    psycopg = pytest.importorskip("psycopg")
    initdb = program("initdb", *glob.glob("/usr/lib/postgresql/*/bin"))
    how = {"cwd": folder, "user": "nobody" if os.getuid() == 0 else None}  # it refuses to run as root
    if how["user"]:
        shutil.chown(folder, how["user"])
    setup = ["-D", "data", "-U", "galton", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
    subprocess.run([initdb, *setup], check=True, capture_output=True, **how)
    command = [os.path.join(os.path.dirname(initdb), "postgres"), "-D", "data", "-F", "-h", "", "-k", folder]

    def connect():
        return psycopg.connect(host=folder, port=5432, user="galton", dbname="postgres", autocommit=True)

    with server([*command, "-p", "5432", "-c", "jit=off"], connect, **how) as connection:
        yield connection


@contextmanager
def mysql(folder):
    pymysql = pytest.importorskip("pymysql")
    socket = os.path.join(folder, "socket")
    command = [program("mariadbd", "/usr/sbin"), "--no-defaults", f"--datadir={folder}", f"--socket={socket}"]
    command += ["--skip-networking", "--skip-grant-tables", "--skip-innodb", "--default-storage-engine=Aria"]
    command += ["--character-set-server=utf8mb4", *["--user=root"] * (os.getuid() == 0)]
    os.mkdir(os.path.join(folder, "galton"))
    with server(command, lambda: pymysql.connect(unix_socket=socket, database="galton", autocommit=True)) as connection:
        yield connection


def duckdb(_):
    return closing(pytest.importorskip("duckdb").connect(config={"threads": 1}))


def sqlite(_):
    connection = sqlite3.connect(":memory:")
    if not connection.execute("SELECT 1 FROM pragma_function_list WHERE name = 'exp'").fetchall():
        connection.close()
        pytest.skip("needs SQLite's math functions")
    return closing(connection)


@pytest.fixture(scope="session", params=[duckdb, sqlite, postgres, mysql])
def database(request):
    # Not pytest's own folder, which is too deep for a socket's name and closed to other users.
    with tempfile.TemporaryDirectory() as folder, request.param(folder) as connection:
        yield Database(request.param.__name__, connection)
