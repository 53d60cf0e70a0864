import pytest

from tests.support.provider import Provider


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    """The folder in which the examples keep their systems."""
    monkeypatch.setenv("EXAMPLE_DATA", str(tmp_path))
    return tmp_path


@pytest.fixture
def answers():
    """What the provider will say, in order. A test fills it."""
    return []


@pytest.fixture
def provider(answers, monkeypatch):
    """Stands in for both OpenAI and Anthropic, so that a machine file runs just as it is shipped."""
    with Provider(answers) as serving:
        for name in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{name}_BASE_URL", serving.url)
            monkeypatch.setenv(f"{name}_API_KEY", "not-a-key")
        yield serving


@pytest.fixture
def run(runtime):
    """`runtime.run`, and then an audit, which also holds every figure against the certificate."""

    async def audited(machine, input, **options):
        result = await runtime.run(machine, input, job="J-1", **options)
        audit = await runtime.audit(result.id)
        assert audit.ok, audit
        return result

    return audited
