"""`--live`, against a provider on loopback that keeps its own bill."""

from decimal import Decimal

import pytest

from tests.support.provider import DROP, Provider, Say, call, error, finish
from tests.testing.shop import PAID, changed, judged, write_shop


def live(folder, provider, budget, *cases):
    write_shop(folder, provider.model(max_output_tokens=1000))
    return judged(folder, *cases, flags=("--live", "--budget", budget))


def paying(seen):
    return [call("look", order="A"), call("pay", order="A", cents=900), finish("Paid.")][len(seen.results)]


def test_the_pass_rate_and_the_cost_are_reported_and_writes_are_faked(tmp_path):
    with Provider(paying) as provider:
        result = live(tmp_path, provider, "1", PAID, changed(name="other", expect={"writes": []}))
    cases = result.json["cases"]
    assert (result.code, cases["passed"], cases["pass_rate"], cases["scripted"]) == (1, 1, 0.5, False)
    assert (Decimal(cases["spent_usd"]), cases["model_calls"]) == (provider.bill, 6)
    assert cases["machine"] == result.json["machine"]
    assert not (tmp_path / "paid").exists()
    assert not (tmp_path / "looked").exists()


def test_a_read_with_no_results_in_the_case_is_real(tmp_path):
    with Provider(paying) as provider:
        assert live(tmp_path, provider, "1", changed(tools={})).code == 0
    assert provider.requests[1].results == ['{"cents":900}']
    assert (tmp_path / "looked").exists()
    assert not (tmp_path / "paid").exists()


@pytest.mark.parametrize("budget", ["0", "0.003", "0.02", "0.07"])
def test_the_total_budget_holds_over_all_cases(tmp_path, budget):
    cases = [changed(name=number, answers=[], expect={"outcome": "escalate"}) for number in range(4)]
    with Provider(lambda _: Say(text="More."), greedy=True) as provider:
        result = live(tmp_path, provider, budget, *cases)
    found = result.json["cases"]
    assert Decimal(budget) - Decimal("0.007") < provider.bill == Decimal(found["spent_usd"]) <= Decimal(budget)
    # Only a case that had the machine's whole budget can be said to have escalated by itself.
    finished = int(budget == "0.07")
    assert [each["status"] for each in found["results"]] == ["passed"] * finished + ["skipped"] * (4 - finished)
    assert (result.code, len(result.json["failures"])) == (1, 4 - finished)


def test_a_lost_call_counts_against_the_total(tmp_path):
    with Provider(lambda _: DROP, greedy=True) as provider:
        result = live(tmp_path, provider, "0.009", PAID, changed(name="other"))
    assert provider.billed_calls == 1
    assert provider.bill <= Decimal(result.json["cases"]["spent_usd"]) <= Decimal("0.009")


def test_no_case_follows_an_overrun(tmp_path):
    with Provider(lambda _: Say(text="Long.", usage=(10, 5000))) as provider:
        result = live(tmp_path, provider, "1", PAID, changed(name="other"))
    assert provider.billed_calls == 1
    assert "billed more than was reserved" in result.json["cases"]["results"][1]["message"]


@pytest.mark.parametrize("status", [400, 401])
def test_a_case_does_not_pass_because_its_model_is_out_of_reach(tmp_path, status):
    with Provider(lambda _: error(status)) as provider:
        result = live(tmp_path, provider, "1", changed(answers=[], expect={"outcome": "escalate", "writes": []}))
    [failure] = result.json["failures"]
    assert (result.code, failure["status"], result.json["cases"]["passed"]) == (1, "skipped", 0)
    assert f'a model gave no answer: "HTTP {status}' in failure["message"]


def test_a_missing_key_is_refused(shop):
    result = judged(shop, PAID, flags=("--live", "--budget", "1"))
    assert (result.code, result.json["kind"]) == (2, "SetupError")
