// Signs in, and shows the page that the address names.

import { session, signIn } from "./api.js";
import { approvalsPage } from "./approvals.js";
import { canvasPage } from "./canvas/page.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";
import { overviewPage } from "./overview.js";
import { empty, worded } from "./parts.js";
import { runPage } from "./run/page.js";
import { runsPage } from "./runs.js";
import { shell } from "./shell.js";
import { signInPage, tokenIn } from "./sign-in.js";

const PAGES = [
  [/^\/?$/, overviewPage],
  [/^\/runs$/, runsPage],
  [/^\/runs\/(.+)$/, runPage],
  [/^\/approvals$/, approvalsPage],
  [/^\/canvas$/, canvasPage],
];

const app = document.getElementById("app");
let visit = new AbortController();
let frame = null;

async function page(path, query, signal) {
  const [pattern, open] = PAGES.find(([pattern]) => pattern.test(path)) ?? [];
  if (!open) return empty("There is no such page", "Choose one from the bar above.");
  try {
    return await open({ id: decodeURIComponent(path.match(pattern)[1] ?? ""), query, signal });
  } catch (error) {
    return empty("This page cannot be shown", worded(sentence(error.message)));
  }
}

/** Takes the token out of a sign-in link, and so out of the browser's history. */
function takeToken() {
  const token = tokenIn(location.hash);
  if (token) history.replaceState(null, "", "#/");
  return token;
}

async function route() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const token = takeToken();
  if (token || !session.name) {
    frame?.close();
    frame = null;
    try {
      await signIn(token);
    } catch (error) {
      document.title = "Sign in · Statebound";
      fill(app, signInPage(token || error.status !== 401 ? error : null, route))
        .querySelector("input")
        .focus();
      return;
    }
  }
  if (signal.aborted) return;
  const arriving = !frame;
  if (arriving) fill(app, (frame = shell()).parts);
  const [path, query] = location.hash.slice(1).split("?");
  const content = await page(path, Object.fromEntries(new URLSearchParams(query)), signal);
  if (signal.aborted) return;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  frame.show(path, h("div.page", content));
  document.title = `${frame.main.querySelector("h1")?.textContent ?? "Not shown"} · Statebound`;
  scrollTo(0, 0);
  if (!arriving) frame.main.focus({ preventScroll: true });
}

addEventListener("hashchange", route);
addEventListener("signed-out", () => {
  session.name = null;
  route();
});
route();
