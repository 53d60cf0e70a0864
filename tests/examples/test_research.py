import pytest

from statebound import MachineError
from tests.support.examples import EXAMPLES, copy, load, sample
from tests.support.provider import finish, verdict

RESEARCH, QUESTION = EXAMPLES / "research", sample("research", "work-abroad")


async def test_the_critic_sends_the_first_answer_back(run):
    ended = await run(load(RESEARCH, writer="team", reader="team", critic="team"), QUESTION)
    assert ended.path[-5:] == ["write", "criticise", "write", "criticise", "done"]
    assert [child["result"][:5] for child in ended.output["gather"]] == ["[H-1]", "[H-2]", "[H-3]"]
    assert "You pay for the flight [H-2]" in ended.result


@pytest.mark.parametrize("topics", [[], ["holidays"] * 5])
async def test_the_supervisor_turns_down_a_plan_of_the_wrong_size(run, provider, answers, topics):
    answers += [finish(topics)]
    ended = await run(load(RESEARCH), QUESTION)
    assert (ended.outcome, ended.reason, ended.children) == ("abort", "out_of_scope", [])


async def test_the_writer_goes_on_with_what_some_librarians_found(run, provider, answers):
    answers += [finish(["holidays", "parking"]), finish(0), finish("28 days [H-4]."), verdict(True)]
    ended = await run(load(RESEARCH), QUESTION)
    assert (ended.outcome, ended.result) == ("done", "28 days [H-4].")
    assert [child["reason"] for child in ended.output["gather"]] == [None, "not_found"]
    assert b"[H-4] Holidays" in provider.requests[2].raw


async def test_nothing_is_written_when_no_librarian_finds_anything(run, provider, answers):
    answers += [finish(["parking"])]
    ended = await run(load(RESEARCH), QUESTION)
    assert (ended.path[-2:], ended.reason) == (["gather", "escalate"], "partial_failure")


async def test_the_critic_has_three_looks_at_most(run, provider, answers):
    answers += [finish(["holidays"]), finish(0), *[finish("As many as you like."), verdict(False, "It says 28.")] * 5]
    ended = await run(load(RESEARCH), QUESTION)
    assert (ended.reason, ended.path.count("write")) == ("ceiling", 3)
    assert b"It says 28." in provider.requests[4].raw


def test_a_librarian_that_could_write_is_refused(tmp_path):
    edits = {"effect: read": "effect: write", "{kind: tool, tool: search,": "{kind: tool, writes: true, tool: search,"}
    with pytest.raises(MachineError, match=r"write-outside-act.*look_up"):
        load(copy("research", tmp_path, edits))
