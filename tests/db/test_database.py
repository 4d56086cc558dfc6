import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from afterclick.db import database, variables
from afterclick.db.database import open_database, reading, writing
from afterclick.db.locks import holding, holding_users, is_sqlite
from afterclick.db.variables import Variable
from afterclick.deployment import tables as deployment_tables
from afterclick.errors import AfterclickError, InputError
from afterclick.eventlog import tables
from afterclick.eventlog.shown import other_half

COUNTER = Variable("counter", 0)


@pytest.mark.filterwarnings("ignore:.*expression-based index")
def test_the_migrations_give_the_tables_that_the_code_uses(database_settings):
    with open_database(database_settings).connect() as connection:
        # Alembic cannot compare an index on an expression, so the next test checks that one.
        options = {"include_object": lambda _, name, *__: name != "events_by_identity"}
        context = MigrationContext.configure(connection, opts=options)
        assert context.get_current_revision() == database.SCHEMA
        assert (
            compare_metadata(context, [tables.metadata, deployment_tables.metadata, variables.metadata]) == []
        )


def test_the_index_of_identities_is_the_one_that_queries_spell_out(database_settings):
    query = f"SELECT {other_half('click')} FROM events AS click"
    with open_database(database_settings).connect() as connection:
        if is_sqlite(connection.engine):
            plan, used = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {query}"), r"<expr>=\? AND event=\?"
        else:
            connection.exec_driver_sql("SET enable_seqscan = off; DROP INDEX events_by_user")
            plan, used = connection.exec_driver_sql(f"EXPLAIN {query}"), "Index Cond: .*substr"
        assert re.search(used, "\n".join(row[-1] for row in plan))


def test_processes_can_race_to_create_the_schema(database_settings):
    script = "import sys, afterclick.db.database as d; input(); d._open(sys.argv[1], 0)"
    command = [sys.executable, "-c", script, database_settings.database_url]
    processes = [subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) for _ in range(3)]
    for process in processes:
        process.stdin.write(b"\n")
        process.stdin.close()
    assert [process.wait() for process in processes] == [0, 0, 0]


def test_a_newer_schema_is_refused(database_settings):
    with writing(open_database(database_settings)) as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    database._open.cache_clear()
    with pytest.raises(AfterclickError, match="newer afterclick"):
        open_database(database_settings)


@pytest.mark.parametrize("url", ["hunter2", "mysql://me:hunter2@127.0.0.1/shop", "sqlite://"])
def test_a_bad_url_is_refused_without_being_repeated(local_settings, url):
    with pytest.raises(InputError, match="AFTERCLICK_DATABASE_URL") as refusal:
        open_database(replace(local_settings, database_url=url))
    assert "hunter2" not in str(refusal.value)


def test_a_damaged_file_gets_a_message(local_settings):
    local_settings.home.mkdir()
    (local_settings.home / "afterclick.db").write_text("not a database" * 100)
    with pytest.raises(AfterclickError, match="Cannot open the database"):
        open_database(local_settings)


def test_transactions_under_one_lock_lose_no_update(database_settings):
    engine = open_database(database_settings)

    def increment(_):
        with writing(engine, lock="counter") as connection:
            COUNTER.set(connection, COUNTER.get(connection) + 1)

    with reading(engine) as before:
        assert COUNTER.get(before) == 0
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(increment, range(40)))
        assert COUNTER.get(before) == 0
    with engine.connect() as connection:
        assert COUNTER.get(connection) == 40


@pytest.mark.parametrize("users", [10, 50_000])
def test_any_number_of_users_can_be_locked(database_settings, users):
    engine = open_database(database_settings)

    def lock_one():
        with holding_users(engine, "test", ["7"]):
            return "held"

    with ThreadPoolExecutor(1) as pool:
        with holding_users(engine, "test", map(str, range(users))):
            other = pool.submit(lock_one)
            assert not wait([other], timeout=0.3).done
        assert other.result() == "held"


def test_a_job_lock_has_one_holder(database_settings):
    engine = open_database(database_settings)
    with holding(engine, "job") as first, holding(engine, "job", wait=False) as second:
        assert (first, second) == (True, False)
    with holding(engine, "job", wait=False) as third:
        assert third
