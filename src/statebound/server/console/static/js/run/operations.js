// What a person can do to a run: pause, resume, cancel, retry, audit, and settle its repair list.

import { get, may, post, runPath } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { ask, button, commentField, field, notify } from "../forms.js";
import { badge, card } from "../parts.js";
import { exactCall } from "../wait.js";

const PROBLEMS = {
  in_doubt: ["In doubt", "Nobody knows whether this write landed. Look in the other system, and record what you find."],
  undo_failed: ["Undo failed", "This write stands. Undo it by hand."],
  no_undo: ["No undo", "This write stands, and its tool has no undo."],
  not_undone: ["Not undone", "This write stands, though the run did not finish."],
};

function request(id, verb, label, about, danger = false) {
  const submit = (values) => post(`${runPath(id)}/${verb}`, values);
  const action = `${label} the run`;
  return button(label, () => ask({ title: `${action}?`, about, content: commentField(), action, danger, submit }), {
    class: danger && "risky",
  });
}

function askToRetry(id) {
  ask({
    title: "Retry the job?",
    about: "This makes a new run. Writes that the job has made are not made again, and its limits still count.",
    content: field(
      "Budget in US dollars",
      h("input", { name: "budget", inputmode: "decimal", placeholder: "As before" }),
    ),
    action: "Retry the job",
    async submit(values) {
      location.hash = runPath((await post(`${runPath(id)}/retry`, values)).id);
    },
  });
}

async function audit(id) {
  try {
    const { ok, entries, entry, problem } = await get(`${runPath(id)}/audit`);
    notify(
      ok ? `The audit passed: all ${count(entries)} entries hold` : `The audit failed at entry ${entry}: ${problem}`,
    );
  } catch (error) {
    notify(error.message);
  }
}

export function operations({ id, status, outcome, parent }) {
  const pause =
    status === "PAUSED"
      ? request(id, "resume", "Resume", "It goes back to the queue.")
      : status !== "AWAITING_APPROVAL" &&
        request(id, "pause", "Pause", "It stops before its next call, and its children with it.");
  const cancel = request(id, "cancel", "Cancel", "It ends for good. Writes that it has made are not undone.", true);
  const retry = !parent && outcome !== "done" && button("Retry", () => askToRetry(id), { class: "primary" });
  return [
    h("a.button", { href: `api${runPath(id)}/journal`, download: `${id}.json` }, "Journal"),
    button("Audit", () => audit(id)),
    may("operate") && (outcome ? retry : [pause, cancel]),
  ];
}

function repairItem(id, write, later) {
  const [title, about] = PROBLEMS[write.problem];
  const settled = later.findLast((note) => note.write === write.id && "landed" in note);
  const record = (landed, action) =>
    button(action, () =>
      ask({
        title: `Record that ${write.tool} ${landed ? "landed" : "did not land"}?`,
        about: landed ? "The job's next run takes it as done." : "The job's next run may make it again.",
        content: commentField(),
        action: "Record",
        submit: (values) => post(`${runPath(id)}/repair`, { ...values, write: write.id, landed }),
      }),
    );
  const open = [
    h("p", badge("bad", title), " ", about),
    write.problem === "in_doubt" &&
      may("operate") &&
      h("div.row", record(true, "It landed"), record(false, "It did not land")),
  ];
  const closed =
    settled &&
    h(
      "p",
      badge("good", settled.landed ? "Landed" : "Did not land"),
      ` Recorded by ${settled.who ?? "an operator"}. `,
      settled.why,
    );
  const key = h("small", "Idempotency key ", h("code", write.id));
  return h("li.repair", h("div.stack", exactCall(write.tool, write.args), key), h("div.stack", closed || open));
}

export function repairList(id, writes, later) {
  return (
    writes.length > 0 &&
    card(
      "Repair list",
      h(
        "ul.stack",
        writes.map((write) => repairItem(id, write, later)),
      ),
    )
  );
}
