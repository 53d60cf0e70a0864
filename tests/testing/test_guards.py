"""The guards that people write are satisfied, both ways, wherever their values come from."""

import pytest

from tests.testing.tables import agent, machine, missed, row

GUARDS = [
    "X.amount > 5000",
    "X.amount >= 100 && X.amount < 101",
    "X.score > 0.75 && X.score < 0.76",
    "X.score * 100.0 >= 87.5",
    "X.a + X.b == 1234 && X.a > X.b && X.b > 600",
    "X.price * X.quantity > 100000",
    "X.n % 7 == 3 && X.n > 50",
    "X.n / 10 == 42",
    "-X.n > 17",
    "X.low < X.middle && X.middle < X.high && X.high < 0",
    "X.kind == 'refund' && X.tier != 'gold' && !X.flagged",
    "(X.a == 1 || X.b == 2) && !(X.a == 1 && X.b == 2) && X.c == 3",
    "X.a == 11 && X.b == 22 && X.c == 33 && X.d == 44 && X.e == 55 && X.f == 66 && X.g == 'seven' && X.h",
    "X.country in ['DE', 'FR', '日本']",
    "!(X.country in ['DE', 'FR']) && size(X.country) == 2",
    "'urgent' in X.tags && !('spam' in X.tags)",
    "X.user in X.admins && size(X.admins) == 3",
    "X.plan in {'free': 1, 'pro': 2}",
    "{'free': 1, 'pro': 20}[X.plan] > 10",
    "'coupon' in X && X.coupon == 'SAVE'",
    "has(X.note)",
    "!has(X.customer.email) || X.customer.email == ''",
    "has(X.a) && has(X.a.b) && X.a.b.c[1].d == 'deep'",
    "X.?limit.orValue(0) > 3",
    "X.owner == null",
    "size(X.items) == 0",
    "X.items.size() > 25",
    "size(X.text) > 280 && X.text.contains('@')",
    "X.text.startsWith('Re:') && X.text.endsWith('?') && X.text.contains('refund')",
    "X.text.lowerAscii().contains('lawyer')",
    "X.text.upperAscii() == 'STOP'",
    "X.text.trim() == ''",
    "!X.text.contains('sorry') && X.text != ''",
    r"X.id.matches('^[A-Z]{2}-[0-9]{4}$')",
    "size(X.csv.split(',')) == 3",
    "X.first + ' ' + X.last == 'Ada Lovelace' || X.first + X.last == 'AL'",
    "X.items.all(i, i.price > 10) && size(X.items) >= 2",
    "X.items.exists(i, i.sku == 'A' && i.quantity > 9)",
    "X.items.exists_one(i, i == 5) && size(X.items) == 3",
    "size(X.items.filter(i, i.failed)) >= 3",
    "'x' in X.items.map(i, i.name)",
    "X.orders.exists(o, o.lines.exists(l, l.cents > 900))",
    "X.vip ? X.amount > 1000 : X.amount > 999999",
    "int(X.count) > 41 && double(X.ratio) < 0.1",
    "string(X.code) == '404'",
    "timestamp(X.due) < timestamp('2020-01-01T00:00:00Z')",
    "timestamp(X.end) - timestamp(X.start) > duration('48h')",
    "X.day >= '2024-03-01' && X.day < '2024-03-02'",
    "math.abs(X.delta) > 30",
    "math.greatest(X.a, X.b) > 77",
    "X['odd key'] == [1, 2]",
]


def branching(source, event, guard):
    return [row(source, event, "abort", guard=guard), row(source, event, "escalate")]


def from_input(guard):
    return machine({"a": {"kind": "gate"}}, branching("a", "ok", guard.replace("X", "input")))


def from_an_earlier_agent(guard):
    states = {"a": agent(output={"type": "object"}), "b": {"kind": "gate", "if": guard.replace("X", "output.a")}}
    return machine(states, [row("a", "ok", "b"), row("b", "ok", "abort"), row("b", "reject", "escalate")])


def from_the_event(guard):
    states = {"a": {"kind": "tool", "tool": "t"}}
    tools = {"t": {"call": "absent:t", "effect": "read"}}
    return machine(states, branching("a", "tool_ok", guard.replace("X", "event.data")), tools=tools)


def through_a_transform(guard):
    states = {"a": {"kind": "callback", "timeout": 5}, "b": {"kind": "transform", "value": "{'kept': event.data}"}}
    return machine(states, [row("a", "ok", "b"), *branching("b", "ok", guard.replace("X", "output.b.kept"))])


@pytest.mark.parametrize("build", [from_input, from_an_earlier_agent, from_the_event, through_a_transform])
@pytest.mark.parametrize("guard", GUARDS)
def test_a_guard_is_made_true_and_false(guard, build):
    assert missed(build(guard)) == {}


def test_values_keep_to_their_schema():
    schema = {
        "type": "object",
        "required": ["tier", "age", "tags"],
        "properties": {
            "tier": {"enum": ["gold", "silver", "tin"]},
            "age": {"type": "integer", "minimum": 18, "maximum": 120},
            "tags": {"type": "array", "uniqueItems": True, "items": {"type": "string", "minLength": 2}},
        },
        "additionalProperties": False,
    }
    guards = ["input.age < 18", "input.tier == 'lead'", "input.age == 120", "size(input.tags) == 6"]
    guards += ["input.tier != 'gold' && input.tier != 'silver'", "has(input.other)"]
    rows = [*(row("a", "ok", "abort", guard=guard) for guard in guards), row("a", "ok", "done")]
    names = missed(machine({"a": {"kind": "gate"}}, rows, input=schema))
    assert [name.split()[1] for name in names] == ["1", "2", "6"]


def test_a_guard_of_hundreds_of_alternatives():
    assert missed(from_input(" || ".join(f"X.n=={number}" for number in range(550)))) == {}


def test_each_band_of_a_ladder_is_found():
    bands = [row("a", "ok", "abort", guard=f"input.n < {edge}") for edge in range(10, 400, 10)]
    assert missed(machine({"a": {"kind": "gate"}}, [*bands, row("a", "ok", "done")])) == {}


def test_the_gates_on_the_way_still_hold():
    conditions = ["input.n > 100", "input.n < 110", "input.n % 2 == 1", "input.m == input.n", "input.m != 101"]
    states = {f"g{at}": {"kind": "gate", "if": condition} for at, condition in enumerate(conditions)}
    rows = [row(name, "ok", target) for name, target in zip(states, [*list(states)[1:], "done"], strict=True)]
    assert missed(machine(states, [*rows, row("*", "reject", "abort")])) == {}


def test_a_guard_on_a_faults_reason_needs_one_that_the_fault_has():
    rows = [
        row("a", "tool_err", "abort", guard="event.reason == 'card_declined'"),
        row("a", "fault", "abort", guard="event.name == 'gave_up' && event.reason == 'ambiguous_input'"),
        row("a", "budget_low", "abort", guard="event.reason.endsWith('tokens')"),
        row("a", "timeout", "abort", guard="event.reason == 'wall_clock'"),
        row("a", "ok", "abort"),
    ]
    assert list(missed(machine({"a": agent()}, rows))) == ["row 4 (a on timeout to abort)"]


def test_a_guard_may_ask_which_way_the_run_came():
    states = {"fork": {"kind": "gate", "if": "input.long"}, "detour": {"kind": "transform", "value": "1"}}
    states |= {name: {"kind": "gate"} for name in ("a", "b", "c")}
    rows = [row("fork", "ok", "detour"), row("fork", "reject", "a"), row("detour", "ok", "a")]
    rows += [row("a", "ok", "b"), row("b", "ok", "c"), *branching("c", "ok", "output.detour != null")]
    assert missed(machine(states, rows)) == {}


@pytest.mark.parametrize("laps", [4, 700])
def test_a_guard_may_count_laps(laps):
    states = {"count": {"kind": "transform", "value": "output.count == null ? 1 : output.count + 1"}}
    rows = [row("count", "ok", "done", guard=f"output.count >= {laps} && input.stop == 'now'")]
    rows += [row("count", "ok", "count", max=1000), row("count", "ok", "abort")]
    assert missed(machine(states, rows)) == {}


@pytest.mark.parametrize("check", ["size(output.a) >= 20", "output.a.trim() != ''", "output.a.contains('x')"])
def test_a_check_is_failed_again_and_again(check):
    rows = [row("a", "ok", "b"), row("b", "eval_pass", "done"), row("b", "eval_fail", "a", max=2)]
    states = {"a": agent(), "b": {"kind": "evaluate", "checks": [check]}}
    assert missed(machine(states, [*rows, row("b", "eval_fail", "escalate")])) == {}


def test_a_tool_state_is_given_what_its_tool_allows():
    pay = {"call": "absent:pay", "effect": "irreversible", "max_total": {"cents": 500}}
    pay |= {"allow_when": "args.to.startsWith('DE') && args.cents > 490"}
    states = {"a": {"kind": "tool", "tool": "pay", "writes": True, "args": {"to": "input.to", "cents": "input.n * 5"}}}
    assert missed(machine(states, [row("a", "tool_ok", "done")], tools={"pay": pay})) == {}


def test_guards_on_an_approval_and_a_verdict():
    states = {"a": {"kind": "approval", "timeout": 5}, "b": {"kind": "evaluate", "model": "m", "prompt": "Good?"}}
    rows = [row("a", "human_approve", "b", guard="output.a.by != input.author"), row("a", "human_approve", "abort")]
    rows += [*branching("b", "eval_fail", "event.data.contains('unsafe')"), row("b", "eval_pass", "done")]
    assert missed(machine(states, rows)) == {}


def test_an_impossible_guard_is_not_covered_nor_is_what_lies_behind_it():
    states = {"a": {"kind": "gate"}, "b": {"kind": "gate"}}
    rows = [row("a", "ok", "b", guard="input.n > 5 && input.n < 3"), row("a", "ok", "done"), row("b", "ok", "done")]
    assert missed(machine(states, rows)) == {
        "row 1 (a on ok to b)": "no values were found for which `input.n > 5 && input.n < 3` holds here",
        "row 3 (b on ok to done)": "no run was found that reaches b",
        "b": "no run was found that reaches b",
    }


def test_a_guard_that_an_earlier_gate_rules_out_is_not_covered():
    states = {"a": {"kind": "gate", "if": "input.n > 10"}, "b": {"kind": "gate"}}
    rows = [row("a", "ok", "b"), row("a", "reject", "abort"), *branching("b", "ok", "input.n < 5")]
    assert list(missed(machine(states, rows))) == ["row 3 (b on ok to abort)"]


def test_a_guard_that_never_has_a_value_is_reported_with_its_error():
    found = missed(machine({"a": agent()}, branching("a", "ok", "output.a.score > 3")))
    assert "has no value" in found["row 1 (a on ok to abort)"]


def test_a_shadowed_row_is_not_covered():
    found = missed(machine({"a": {"kind": "gate"}}, [row("a", "ok", "done"), row("a", "ok", "abort")]))
    assert found == {"row 2 (a on ok to abort)": "earlier rows always take its event, so it can never fire"}


def test_an_input_that_cannot_be_drawn_covers_nothing_until_it_has_an_example():
    schema = {"type": "string", "pattern": "^a", "not": {"maxLength": 9}}
    table = {"a": {"kind": "gate"}}, [row("a", "ok", "done")]
    assert set(missed(machine(*table, input=schema)).values()) == {
        "no input was found that fits the schema. Give it `examples`"
    }
    assert missed(machine(*table, input=schema | {"examples": ["a long enough text"]})) == {}


LETTERS = list("abcdefghijkl")
EACH_ONCE = {"type": "array", "items": {"enum": LETTERS}, "minItems": 12, "uniqueItems": True}


@pytest.mark.parametrize(
    "schema",
    [
        {"required": ["order"], "properties": {"order": EACH_ONCE}, "examples": [{"order": LETTERS}]},
        {"required": ["order"], "properties": {"order": EACH_ONCE | {"examples": [LETTERS]}}},
    ],
)
def test_an_example_may_be_a_whole_object_or_list(schema):
    assert missed(machine({"a": {"kind": "gate"}}, [row("a", "ok", "done")], input=schema)) == {}
