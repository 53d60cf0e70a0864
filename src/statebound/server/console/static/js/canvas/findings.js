// What `check` says of the draft: its problems, or its certificate.

import { h, region } from "../dom.js";
import { count, duration, plural, usd } from "../format.js";
import { button } from "../forms.js";
import { facts, icon } from "../parts.js";

const SHOWN = 50;

function certificate(worst, binds) {
  const figure = (key, label, text) => [label, h("span", { title: binds[key] }, text)];
  return facts([
    figure("usd", "Cost", usd(worst.usd)),
    figure("model_calls", "Model calls", count(worst.model_calls)),
    figure("tokens", "Tokens", count(worst.tokens)),
    figure("transitions", "Transitions", count(worst.transitions)),
    figure("seconds", "Time", duration(worst.seconds, 4)),
    ...Object.entries(worst.tool_calls).map(([tool, calls]) => figure(`tool_calls.${tool}`, ["Calls of ", h("code", tool)], count(calls))),
    ...Object.entries(worst.totals).map(([name, total]) => figure(`totals.${name}`, ["Sum of ", h("code", name)], total)),
  ]);
}

/** `reveal` is given the line of a problem that is clicked. */
export function findings(draft, reveal) {
  const item = (tone) => ({ code, line, message }) =>
    h(`li.${tone}`, button([h("span.row", h("code", code), line && h("small", `line ${line}`)), h("span", message)], () => reveal(line)));
  const element = region(h("section.findings", { "aria-label": "Check" }), ({ ok, machine, problems, warnings, worst_case, covers }, binds) => [
    h(
      `header.${ok ? "good" : "bad"}`,
      h("span.emblem", icon(ok ? "check" : "cross")),
      h("div", { role: "status" }, h("h2", ok ? "Proved" : "Refused"), h("small", ok ? machine : plural(problems.length, "problem"))),
    ),
    h("ul.stack", problems.slice(0, SHOWN).map(item("bad"))),
    worst_case && h("div.certificate", h("h3", "Worst case of one run"), certificate(worst_case, binds)),
    h("ul.stack", warnings.slice(0, SHOWN).map(item("warn"))),
    worst_case && h("small", covers),
  ]);
  draft.addEventListener("change", () => draft.review && element.show(draft.review.report, draft.review.binds));
  return element;
}
