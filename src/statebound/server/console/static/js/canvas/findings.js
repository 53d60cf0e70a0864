// What `check` says of the draft: its problems, or its certificate.

import { h, region } from "../dom.js";
import { count, duration, plural, usd } from "../format.js";
import { button } from "../forms.js";
import { facts, icon, worded } from "../parts.js";

const SHOWN = 50;

function certificate(worst, binds) {
  const figure = (key, label, text) => [label, h("span", { title: binds[key] }, text)];
  return facts([
    figure("usd", "Cost", usd(worst.usd)),
    figure("model_calls", "Model calls", count(worst.model_calls)),
    figure("tokens", "Tokens", count(worst.tokens)),
    figure("transitions", "Transitions", count(worst.transitions)),
    figure("seconds", "Time", duration(worst.seconds, 4)),
    ...Object.entries(worst.tool_calls).map(([tool, calls]) =>
      figure(`tool_calls.${tool}`, ["Calls of ", h("code", tool)], count(calls)),
    ),
    ...Object.entries(worst.totals).map(([name, total]) =>
      figure(`totals.${name}`, ["Sum of ", h("code", name)], total),
    ),
  ]);
}

function heading(tone, mark, title, note) {
  return h(`header.${tone}`, h("span.emblem", icon(mark)), h("div", h("h2", title), h("small", note)));
}

function report({ report: { ok, machine, problems, warnings, worst_case, covers }, binds }, reveal) {
  const item =
    (tone) =>
    ({ code, line, message }) =>
      h(
        `li.${tone}`,
        button([h("span.row", h("code", code), line && h("small", `line ${line}`)), h("span", worded(message))], () =>
          reveal(line),
        ),
      );
  return [
    ok
      ? heading("good", "check", "Proved", machine)
      : heading("bad", "cross", "Refused", plural(problems.length, "problem")),
    h("ul.stack", problems.slice(0, SHOWN).map(item("bad"))),
    worst_case && h("div.certificate", h("h3", "Worst case of one run"), certificate(worst_case, binds)),
    h("ul.stack", warnings.slice(0, SHOWN).map(item("warn"))),
    worst_case && h("small", covers),
  ];
}

/** `reveal` is given the line of a problem that is clicked. */
export function findings(draft, reveal) {
  const element = region(h("section.findings", { "aria-label": "Check", "aria-live": "polite" }), (found) =>
    found ? report(found, reveal) : heading("plain", "alert", "Not checked", "The latest change has no answer."),
  );
  // A certificate for an earlier text would be a false promise.
  draft.addEventListener("change", () => {
    const { review, text, failing } = draft;
    if (review?.text === text) element.show({ report: review.report, binds: review.binds });
    else if (failing) element.show(null);
  });
  return element;
}
