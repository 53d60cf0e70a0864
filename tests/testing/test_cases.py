"""Golden cases through the command, with scripted models."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

import statebound
from statebound.testing import assert_passes, read_cases, simulation
from tests.support.cli import call
from tests.support.cli import statebound as process
from tests.testing.shop import PAID, changed, files_in, judged, write_cases

EXAMPLES = sorted(Path(__file__).parents[2].glob("examples/*/cases.yaml"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.parent.name)
def test_the_cases_of_an_example_pass(path):
    for case in read_cases(statebound.load(path.with_name(f"{path.parent.name}.yaml")), path):
        assert_passes(case)


def test_no_tool_is_called_and_nothing_is_written(shop):
    write_cases(shop, PAID)
    before = files_in(shop)
    result = process("test", "shop.yaml", "--cases", "cases.yaml", "--simulate", 5, "--json", cwd=shop)
    assert (result.code, result.err, files_in(shop)) == (0, "", before)
    found = result.json
    assert (found["rows"], found["covered"], found["failures"]) == (4, 4, [])
    assert (found["cases"]["passed"], found["cases"]["scripted"], found["cases"]["spent_usd"]) == (1, True, "0")
    assert found["simulation"]["runs"] == 5


def test_the_generated_tests_import_no_tool(shop):
    (shop / "tools.py").write_text("raise SystemExit('imported')")
    result = call("test", shop / "shop.yaml")
    assert (result.code, result.err) == (0, "")
    assert "4 of 4 covered" in result.out


def test_cases_run_before_any_tool_is_written_and_say_what_went_unchecked(shop):
    file = shop / "shop.yaml"
    file.write_text(file.read_text().replace('"tools:look"', '"unwritten:look"'))
    slip = judged(shop, PAID)
    assert (slip.code, [each["code"] for each in slip.json["problems"]]) == (2, ["unknown-name"])

    file.write_text(file.read_text().replace('"tools:pay"', '"unwritten:pay"'))
    found = judged(shop, PAID, changed(name="other", expect={"writes": []})).json["cases"]
    assert (found["passed"], found["missing_tools"]) == (1, ["look", "pay"])
    assert "No code was found for look, pay" in call("test", file, "--cases", shop / "cases.yaml").out
    with pytest.warns(UserWarning, match="No code was found for look, pay"):
        assert_passes(read_cases(statebound.load(file), shop / "cases.yaml")[0])


def test_an_uncovered_row_is_listed_and_is_no_failure(shop):
    file = shop / "shop.yaml"
    file.write_text(file.read_text() + "  - {from: act, event: ok, to: abort}\n")
    result = call("test", file, "--json", "--junit", shop / "junit.xml")
    assert (result.code, result.json["rows"], result.json["covered"]) == (0, 5, 4)
    assert [row["line"] for row in result.json["uncovered"]] == [len(file.read_text().splitlines())]
    assert ElementTree.parse(shop / "junit.xml").getroot().get("skipped") == "1"


LOOK, PAY, FINISH = PAID["replies"]
WRITE = PAID["expect"]["writes"][0]
SMALL = {"tool": "pay", "args": {"order": "B", "cents": 5}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"expect": {"outcome": "abort"}}, 'outcome is "done", not "abort"'),
        ({"expect": {"reason": "why"}}, 'reason is null, not "why"'),
        ({"expect": {"result": None}}, 'result is "Paid.", not null'),
        ({"expect": {"path": ["act", "done"]}}, 'path is ["act","review","done"], not ["act","done"]'),
        ({"expect": {"writes": []}}, 'this write was not expected: pay {"order":"A","cents":900,"note":""}'),
        ({"expect": {"writes": [WRITE, WRITE]}}, "this write is missing: pay"),
        ({"expect": {"writes": [WRITE | {"args": {"cents": 901}}]}}, 'this write is missing: pay {"cents":901}'),
        ({"expect": {"writes": [WRITE | {"undone": True}]}}, "(undone)"),
        ({"replies": [PAY, SMALL, FINISH], "expect": {"writes": [SMALL, WRITE]}}, "the writes came in another order"),
        ({"replies": [LOOK, PAY]}, "the case has no reply number 3"),
        ({"replies": [LOOK, LOOK, PAY, FINISH]}, "the case has no result of look number 2"),
        ({"replies": [FINISH], "expect": {"outcome": "done"}}, "the run never asked for answer number 1"),
        ({"replies": [{"tool": "pya"}, FINISH]}, "a reply was refused: \"There is no tool 'pya' here."),
        ({"answers": []}, "the run is left waiting for approval in act"),
        ({"answers": [{"signal": 1}]}, "answer number 1 does not fit: it is signal, and the run waits for approval"),
        ({"replies": [LOOK, PAY, {"finish": ""}]}, "This check failed: tools:is_said"),
    ],
)
def test_a_case_fails_with_what_differs(shop, change, message):
    result = judged(shop, changed(**change))
    assert (result.code, len(result.json["failures"]), result.json["cases"]["passed"]) == (1, 1, 0)
    assert message in result.json["failures"][0]["message"]


@pytest.mark.parametrize(
    ("change", "expect"),
    [
        ({"answers": []}, {"waiting": "approval", "writes": []}),
        ({"answers": ["expire"]}, {"reason": "guardrail:state_timeout", "writes": []}),
        ({"answers": [{"reject": "No.", "by": "ana"}]}, {"reason": "human_reject"}),
        ({"tools": {"look": [{"timeout": True}]}, "answers": []}, {"reason": "tool_timeout"}),
        ({"tools": {"look": [{"crash": "boom"}]}, "answers": []}, {"reason": "unhandled_error"}),
        ({"tools": {"look": [{"error": "No such order."}]}}, {"outcome": "done"}),
        ({"tools": PAID["tools"] | {"pay": [{"timeout": True}]}}, {"reason": "in_doubt", "writes": [WRITE]}),
        ({"tools": PAID["tools"] | {"pay": [{"error": "No.", "reason": "auth"}]}}, {"reason": "auth", "writes": []}),
        ({"replies": [{"fail": "retry", "retry_after": 500}, PAY, FINISH]}, {"outcome": "done"}),
        ({"replies": [{"fail": "retry", "repeat": True}], "answers": []}, {"reason": "model_error"}),
        ({"replies": [{"timeout": True}], "answers": []}, {"reason": "guardrail:wall_clock"}),
        (
            {"replies": [{"text": "Hm.", "delay": 400, "repeat": True}], "answers": []},
            {"reason": "guardrail:wall_clock"},
        ),
        ({"replies": [{"tool": "pay", "args": {"wrong": 1}}, FINISH], "answers": []}, {"writes": []}),
    ],
)
def test_a_case_can_script_each_way_that_the_world_goes(shop, change, expect):
    result = judged(shop, changed(**change, expect=expect))
    assert (result.code, result.json["failures"]) == (0, [])


def test_a_loose_write_does_not_take_the_one_that_another_needs(shop):
    pays = [{"tool": "pay", "args": {"order": "A", "cents": cents}} for cents in (1, 2)]
    by_cents, by_order = ({"tool": "pay", "args": args} for args in ({"cents": 1}, {"order": "A", "note": ""}))
    case = changed(replies=[*pays, FINISH], answers=[], expect={"writes": [by_cents, by_order]})
    assert judged(shop, case).json["failures"] == []
    [failure] = judged(shop, case | {"expect": {"writes": [by_order, by_cents]}}).json["failures"]
    assert failure["message"].startswith("the writes came in another order")


def test_a_misspelt_argument_is_not_taken_for_null(shop):
    [failure] = judged(shop, changed(expect={"writes": [{"tool": "pay", "args": {"noet": None}}]})).json["failures"]
    assert 'this write is missing: pay {"noet":null}' in failure["message"]


def test_cases_share_no_writes(shop):
    assert judged(shop, PAID, changed(name="again")).json["cases"]["passed"] == 2


def test_the_pytest_helper_says_where_and_why(shop):
    path = write_cases(shop, changed(expect={"outcome": "abort"}))
    [case] = read_cases(statebound.load(shop / "shop.yaml"), path)
    with pytest.raises(AssertionError, match=r'cases.yaml:2: case paid: outcome is "done", not "abort"'):
        assert_passes(case)


def test_text_stays_text(shop):
    name = '</testcase><b a="&amp;">]]> [red]\x1b[2J\x08 日本'
    path = write_cases(shop, changed(name=name, expect={"result": "<&>"}))
    result = call("test", shop / "shop.yaml", "--cases", path, "--junit", shop / "out" / "junit.xml")
    shown = name.replace("\x1b", r"\x1b").replace("\x08", r"\x08")
    assert result.code == 1
    assert shown in result.out
    root = ElementTree.parse(shop / "out" / "junit.xml").getroot()
    [case] = root.iterfind("testsuite[@name='shop.cases']/testcase")
    assert (case.get("name"), case.find("failure").get("message")) == (shown, 'result is "Paid.", not "<&>"')
    assert (root.get("failures"), int(root.get("tests"))) == ("1", len(root.findall("*/testcase")))


def test_a_simulation_says_how_its_runs_ended(shop):
    arguments = "test", shop / "shop.yaml", "--simulate", 10
    outcomes, shown = call(*arguments, "--json").json["simulation"]["reached"]["outcome"], call(*arguments).out
    assert "10 runs with scripted models broke no rule" in shown
    assert all(f"{count} {outcome}" in shown for outcome, count in outcomes.items())


def test_a_failed_simulation_prints_its_seed(shop, monkeypatch):
    found = simulation.Simulation(5, [simulation.Violation(41, "ended", "a scripted violation")])
    monkeypatch.setattr(simulation, "simulate", lambda machine, runs, seed: found if (runs, seed) == (5, 40) else None)
    result = call("test", shop / "shop.yaml", "--simulate", 5, "--seed", 40)
    assert result.code == 1
    assert "seed 41: ended: a scripted violation" in result.out
    assert "--simulate=1 --seed=41" in result.out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--live"], "--live needs --cases PATH, and --budget"),
        (["--budget", "1"], "--budget needs --live"),
        (["--seed", "1"], "--seed needs --simulate"),
        (["--record", "x", "--simulate", "1"], "--record only prints"),
        (["--record", "x", "--seed", "0"], "--record only prints"),
        (["--cases", "absent.yaml"], "the file cannot be read"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(shop, flags, message):
    result = call("test", shop / "shop.yaml", *flags)
    assert (result.code, result.out) == (2, "")
    assert message in result.err


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("", 1, "expected a list of cases, each starting with `- name:`, not nothing"),
        ("cases:\n  - name: a\n", 1, "expected a list of cases"),
        ("- name: a\n", 1, "`expect` is missing"),
        ("- name: a\n  expect: {}\n", 2, "a case that expects nothing cannot fail"),
        ("- name: a\n  expect: {outcome: Done}\n", 2, "Did you mean 'done'?"),
        ("- name: a\n  expect:\n    path:\n      - act\n      - reveiw\n", 5, "Did you mean 'review'?"),
        ("- name: a\n  expect: {writes: [{tool: look}]}\n", 2, "Use one of: pay"),
        ("- &a {name: a, expect: {outcome: done}}\n- *a\n", 2, "the case on line 1 is also called 'a'"),
        ("- name: a\n  expect:\n    outcome: done\n    writes:\n", 4, "expected a list"),
        ("  replies: [Hello.]\n", 3, "expected a reply, such as {finish: TEXT}"),
        ("  replys: []\n", 3, "Did you mean 'replies'?"),
        ("  input: [1]\n", 3, "it does not fit the input of shop"),
        ("  replies:\n    - finish: a\n    - finsh: b\n", 5, "unknown field `finsh`"),
        ("  replies:\n    akt: []\n", 4, "Did you mean 'act'?"),
        ("  tools:\n    lok: []\n", 4, "Did you mean 'look'?"),
        ("  tools:\n    look: {result: 1}\n", 4, "expected a list"),
        ("  tools:\n    look:\n      - {result: 1, error: x}\n", 5, "give exactly one of"),
        ("  tools:\n    look:\n      - {result: 1, repeat: true}\n      - result: 2\n", 5, "only the last"),
        ("  answers: [aprove]\n", 3, "Did you mean 'approve'?"),
        ("  answers:\n\t- approve\n", 4, "Indent with spaces"),
    ],
)
def test_a_mistake_in_the_file_has_its_line_and_mend(shop, text, line, message):
    (shop / "cases.yaml").write_text("- name: a\n  expect: {outcome: done}\n" * text.startswith(" ") + text)
    result = call("test", shop / "shop.yaml", "--cases", shop / "cases.yaml", "--json")
    assert result.code == 2
    assert any(each["line"] == line and message in each["message"] for each in result.json["problems"]), result.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(shop, encoding):
    case = changed(replies=[PAY, {"finish": "Payé ✓"}], expect={"result": "Payé ✓"})
    (shop / "cases.yaml").write_text(json.dumps([case], indent=1, ensure_ascii=False), encoding, newline="\r\n")
    assert call("test", shop / "shop.yaml", "--cases", shop / "cases.yaml", "--json").json["cases"]["passed"] == 1
