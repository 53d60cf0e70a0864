// The page for someone who has no session. The address is left alone, so a link to a run still leads there.

import { signIn } from "./api.js";
import { fill, h } from "./dom.js";
import { sentence } from "./format.js";
import { field, form } from "./forms.js";
import { brand } from "./shell.js";

/** The token of a sign-in link. A plus, as base64 has, is not a space here. */
export const tokenIn = (link) => new URLSearchParams(link.split("#")[1]?.replaceAll("+", "%2B")).get("token");

export function signInPage(failure, done) {
  const token = h("input", { name: "token", type: "password", required: true, autocomplete: "current-password" });
  const hint = "Paste your token, or the whole sign-in link.";
  const body = form(field("Token", token, hint), h("button.primary", "Sign in"), async (values) => {
    await signIn((tokenIn(values.token) ?? values.token).trim());
    done();
  });
  if (failure) fill(body.querySelector(".problem"), sentence(failure.message));
  return h("main.sign-in", brand(), h("section.card", h("h1", "Sign in"), body));
}
