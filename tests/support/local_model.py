"""A real, very weak model on loopback. Import the `local_model` fixture into the tests that need it."""

import os
import socket
import subprocess
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest

NAME = "smollm2"
SERVE = Path(__file__).resolve().parents[3] / "shared" / "serve-local-model.sh"

# The first start downloads and converts the model. This stays within the time limit of one test.
_START_SECONDS = 240


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process runs all that need the model, so that it is fetched and started once."""
    for item in items:
        if "local_model" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("local_model"))


@pytest.fixture(scope="session")
def local_model(tmp_path_factory):
    """The model's `base_url`. STATEBOUND_TEST_MODEL_URL names a server that is already up."""
    if url := os.environ.get("STATEBOUND_TEST_MODEL_URL"):
        yield url.rstrip("/").removesuffix("/v1") + "/v1"
        return
    if not SERVE.exists():
        pytest.skip("../shared, which has the local model, is absent")
    port, log = _free_port(), tmp_path_factory.mktemp("local-model") / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(
            ["bash", SERVE], env=os.environ | {"PORT": str(port)}, stdout=output, stderr=subprocess.STDOUT
        )
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not _is_ready(port):
            if server.poll() is not None or time.monotonic() > deadline:
                give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
                give_up(f"the local model did not start: {log.read_text(errors='replace')[-1000:]}")
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        if server.poll() is None:
            for child in psutil.Process(server.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            server.kill()
        server.wait()


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _is_ready(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
