// The text on the canvas, its history and its latest review. The text is kept in this browser after every change.

import { post } from "../api.js";
import { notify } from "../forms.js";
import { outline } from "../outline.js";

const MOST_STEPS = 200;
const STORED_CHARACTERS = 500_000;
const TYPING_MS = 400;

/** The newest texts that fit in what a browser will store. */
function newest(texts) {
  let room = STORED_CHARACTERS;
  return texts.slice(texts.findLastIndex((text) => (room -= text.length) < 0) + 1);
}

/** Emits "change" when the text, its review or the history is new. */
export class Draft extends EventTarget {
  past = [];
  future = [];
  review = null;
  failing = false;
  machine = outline(null);
  #queue = Promise.resolve();
  #typing = null;

  /** `base` is the served machine's name, or "" for a new one. `source` is the text to begin from. */
  constructor(base, source, signal) {
    super();
    Object.assign(this, { base, source, origin: source, text: source, key: `statebound.draft.${base}` });
    this.#load();
    addEventListener("storage", ({ key }) => key === this.key && this.#then(() => this.#load()), { signal });
  }

  get edited() {
    return this.text !== this.source;
  }

  /** Whether the served file has changed since this draft was taken from it. */
  get outdated() {
    return this.edited && this.origin !== this.source;
  }

  /** Resolves once every change asked for so far is made and reviewed. */
  settle() {
    return this.#then(() => {});
  }

  /** `plan` gives the edits when their turn comes, so it sees the machine that they will change. */
  edit(plan, made = () => {}) {
    return this.#then(async () => {
      await this.#check();
      const [text, edits] = [this.text, plan(this.machine)];
      const review = await post("/console/draft", { text, base: this.base, edits });
      if (this.text !== text) throw new Error("the YAML changed meanwhile, so that edit was not made");
      this.#write(review.text);
      this.#accept(review);
      made();
    });
  }

  /** A burst of typing is one step of the history, and one review. */
  type(text) {
    this.#write(this.text.includes("\r\n") ? text.replaceAll("\n", "\r\n") : text, this.#typing !== null);
    clearTimeout(this.#typing);
    this.#typing = setTimeout(() => {
      this.#typing = null;
      this.settle();
    }, TYPING_MS);
  }

  undo = () => this.#travel(() => [this.past, this.future]);
  redo = () => this.#travel(() => [this.future, this.past]);
  reset = () => this.#then(() => this.#write(this.source));

  #travel(stacks) {
    return this.#then(() => {
      const [from, to] = stacks();
      if (!from.length) return;
      to.push(this.text);
      this.text = from.pop();
      this.#save();
    });
  }

  /** Resolves to whether `work` succeeded. A failure is shown, and leaves the text as it was. */
  #then(work) {
    return (this.#queue = this.#queue.then(async () => {
      try {
        await work();
        await this.#check();
        this.failing = false;
      } catch (error) {
        notify(error.message);
        this.failing = true;
      }
      this.dispatchEvent(new Event("change"));
      return !this.failing;
    }));
  }

  async #check() {
    const { text, base } = this;
    if (this.review?.text !== text) this.#accept({ ...(await post("/console/draft", { text, base })), text });
  }

  #accept(review) {
    this.review = review;
    if (review.document !== null) this.machine = outline(review.document);
  }

  #write(text, sameStep = false) {
    if (text === this.text) return;
    if (!this.edited) this.origin = this.source;
    if (!sameStep) this.past = [...this.past, this.text].slice(-MOST_STEPS);
    this.future = [];
    this.text = text;
    this.#save();
  }

  #save() {
    const kept = {
      text: this.edited ? this.text : null,
      origin: this.origin,
      past: newest(this.past),
      future: newest(this.future),
    };
    try {
      localStorage.setItem(this.key, JSON.stringify(kept));
    } catch {
      notify("this browser cannot keep the draft. Export it before you leave");
    }
  }

  #load() {
    try {
      const { text, ...history } = JSON.parse(localStorage.getItem(this.key));
      Object.assign(this, { text: text ?? this.source, ...history });
    } catch {
      // Nothing is stored, or storage is off, which the first change will say.
    }
  }
}
