// What waits for a person, oldest first. A card never moves or shrinks, so a second tap cannot land on the next one.

import { get, runPath } from "./api.js";
import { fill, h, region } from "./dom.js";
import { count, sentence } from "./format.js";
import { button } from "./forms.js";
import { changed, keepFresh } from "./live.js";
import { badge, clock, data, empty, folded, icon, machineName, pageHead, runLink, scriptedBadge } from "./parts.js";
import { timeline } from "./run/timeline.js";
import { answerForm, question, timeLeft } from "./wait.js";

const PAGE = 10;
const MOST = 100;
const ENDINGS = {
  approve: ["good", "check", "Approved"],
  reject: ["bad", "cross", "Rejected"],
  gone: ["plain", "clock", "No longer waiting"],
};

async function lastSteps(wait) {
  try {
    const path = runPath(wait.run);
    const [run, journal] = await Promise.all([get(path), get(`${path}/journal?children=false`)]);
    return h("div.recent", run.scripted && h("p", scriptedBadge()), timeline(journal).element);
  } catch (error) {
    return h("p.problem", sentence(error.message));
  }
}

function approvalCard(wait) {
  const time = h("span.aside", timeLeft(wait));
  const answer = h("div.decision", { tabindex: -1 }, answerForm(wait, close));
  let ending;
  function close(how) {
    if (ending && how === "gone") return;
    const [tone, mark, word] = ENDINGS[(ending = how)];
    const focused = answer.contains(document.activeElement);
    answer.style.minHeight = `${answer.offsetHeight}px`;
    fill(answer, h("div.answered", badge(tone, icon(mark), word), runLink(wait.run, "Follow the run")));
    time.style.visibility = "hidden";
    if (focused) answer.focus();
  }
  const title = wait.tool ? `Approve ${wait.tool}?` : `Approve ${wait.state}?`;
  const about = h(
    "p.meta",
    runLink(wait.run, wait.job),
    machineName(wait.machine),
    h("span", "asked ", clock("ago", wait.since)),
  );
  const element = h(
    "article.card.approval",
    { "aria-label": `${title} ${wait.job}` },
    h("header", h("div", h("h2", title), about), time),
    h("div.stack.subject", question(wait), h("div", h("h3", "Input"), data(wait.input))),
    h(
      "div.history",
      folded("What led to it", () => lastSteps(wait), matchMedia("(min-width: 860px)").matches),
    ),
    answer,
  );
  return { wait, element, close, isOpen: () => !ending };
}

/** A wait drops off a full page when older runs ask too, so only its run can say that it is over. */
async function stillWaits(wait, { approvals, next }) {
  const among = (waits) => waits.some(({ id }) => id === wait.id);
  return among(approvals) || (next !== null && among((await get(runPath(wait.run))).waits));
}

export async function approvalsPage({ signal }) {
  const cards = new Map();
  const openCards = () => [...cards.values()].filter((card) => card.isOpen());
  const list = h("div.stack");
  let limit = PAGE;
  function showMore() {
    limit += PAGE;
    changed();
  }
  const foot = region(h("div"), (total, shown) => {
    if (!total) return h("div.card", empty("Nothing is waiting for you", "New requests appear here by themselves."));
    const more = limit < MOST && button("Show more", showMore);
    return total > shown && h("div.row.buttons", h("span.faint", `${count(total - shown)} more waiting`), more);
  });
  await keepFresh(signal, async () => {
    const page = await get("/approvals", { limit });
    for (const card of openCards()) if (!(await stillWaits(card.wait, page))) card.close("gone");
    for (const wait of page.approvals.filter(({ id }) => !cards.has(id))) {
      cards.set(wait.id, approvalCard(wait));
      list.append(cards.get(wait.id).element);
    }
    foot.show(page.total, openCards().length);
  });
  return [pageHead("Approvals"), list, foot];
}
