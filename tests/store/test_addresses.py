import socket
import sys
import traceback

import pytest

from statebound import SetupError, StoreError
from statebound.store.addresses import without_password
from statebound.store.opening import open_store


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("postgresql://me:s3cret@db:5432/runs", "postgresql://me@db:5432/runs"),
        ("postgresql://me:s3@c/r:e#t?@db/runs?sslmode=require", "postgresql://me@db/runs?sslmode=require"),
        ("postgresql://me:s3?x=cret@db/runs", "postgresql://me@db/runs"),
        ("postgresql://me@corp:s3cret@db/runs", "postgresql://me@corp@db/runs"),
        ("postgresql://:s3cret@db", "postgresql://@db"),
        ("postgresql://db/runs?password=s3cret", "postgresql://db/runs"),
        ("postgresql://db/runs?password=s3&cret&user=me&sslpassword=s3cret", "postgresql://db/runs?user=me"),
        ("postgresql://db:5432/runs?user=me@corp", "postgresql://db:5432/runs?user=me@corp"),
        ("postgresql://me@[::1]:5432/runs", "postgresql://me@[::1]:5432/runs"),
        ("postgresql:///runs?host=/run/postgresql", "postgresql:///runs?host=/run/postgresql"),
        ("c:/what?/me@home.db", "c:/what?/me@home.db"),
    ],
)
def test_an_address_is_shown_without_its_password(address, shown):
    assert without_password(address) == shown


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


async def refusal(address, error=StoreError):
    with pytest.raises(error) as caught:
        await open_store(address)
    assert "cret" not in "".join(traceback.format_exception(caught.value))
    return str(caught.value)


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("postgresql://me:s3cret@{}/runs", "cannot be reached"),
        (" postgres://me:s3cret@{}/runs\r\n", "cannot be reached"),
        ("postgresql://{}/runs?password=s3cret", "cannot be reached"),
        ("postgresql://me:s3cret@..{}/runs", "not the name of a host"),
        ("postgresql://me:s3@cret@{}/runs", "percent-encoded"),
        ("postgresql://me:s3/cret@{}/runs", "percent-encoded"),
        ("postgresql://me:s3/c?x=cret@{}/runs", "percent-encoded"),
        ("postgresql://{}/runs?password=s3&x=cret", "percent-encoded"),
        ("postgresql://me:s3%cret@{}/runs", "percent-encoded"),
        ("postgresql://me:s3%ffcret@{}/runs", "percent-encoded"),
        ("postgresql://me:s3cret@{}/runs?pgbouncer=true", "libpq's parameters"),
        ("postgresql://me:s3cret@{}/runs?connect_timeout=soon", "connect_timeout"),
        ("postgresql+psycopg://me:s3cret@{}/runs", "begins with postgresql://"),
        ("postgresql:/me:s3cret@{}/runs", "begins with postgresql://"),
        ("host={} password=s3cret", "begins with postgresql://"),
    ],
)
async def test_a_bad_address_is_explained_without_its_password(address, cause, closed_port, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cause in await refusal(address.format(f"127.0.0.1:{closed_port}"))
    assert not list(tmp_path.iterdir())


async def test_the_servers_own_reason_is_passed_on(cluster):
    assert "authentication failed" in await refusal(f"postgresql://postgres:s3cret@127.0.0.1:{cluster.port}/postgres")
    assert '"nowhere" does not exist' in await refusal(cluster.url("nowhere"))


async def test_a_missing_extra_names_the_command_that_installs_it(closed_port, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("statebound.store.postgres.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert '"statebound[postgres]"' in await refusal(f"postgresql://me:s3cret@127.0.0.1:{closed_port}", SetupError)
