// The selection, and the actions that the pointer, the keyboard and the inspector all share.

import { h } from "../dom.js";
import { ask, field, select } from "../forms.js";
import { TERMINALS } from "../outline.js";
import * as changes from "./changes.js";

/** Emits "change" when the draft, the selection or the state being connected is new. */
export class Editor extends EventTarget {
  /** `{state: NAME}`, `{row: INDEX}`, or `{}` for the machine. It is changed in place when that is renamed or moved. */
  selected = {};
  connecting = null;

  constructor(draft, schema) {
    super();
    const { states, transitions, budget } = schema.properties;
    this.draft = draft;
    this.kinds = new Map(states.additionalProperties.allOf.map(({ then }) => [then.properties.kind.enum[0], then]));
    this.forms = { machine: schema, budget, row: transitions.items };
    draft.addEventListener("change", () =>
      this.select(this.#exists(this.selected) ? this.selected : {}, this.connecting),
    );
  }

  #exists({ state, row }) {
    const { states, rows } = this.draft.machine;
    if (row !== undefined) return rows.some(({ index }) => index === row);
    return state === undefined || states.has(state);
  }

  select(selected, connecting = null) {
    Object.assign(this, { selected, connecting });
    this.dispatchEvent(new Event("change"));
  }

  /** A click or Enter on a part of the graph: the end of a new row if one is begun, or else a selection. */
  choose(part) {
    if (this.connecting !== null && part.state !== undefined) this.connect(this.connecting, part.state);
    else this.select(this.#exists(part) ? part : {});
  }

  beginRow(from) {
    if (from !== undefined && !TERMINALS.includes(from)) this.select(this.selected, from);
  }

  eventsOf(state) {
    const { events } = this.draft.review;
    return Object.hasOwn(events, state) ? events[state] : [];
  }

  connect(from, to) {
    let edit;
    this.select(this.selected);
    return this.draft.edit(
      (machine) => [(edit = changes.addRow(machine, this.eventsOf(from), from, to))],
      () => (this.selected = { row: edit.path[1] }),
    );
  }

  askForState() {
    const name = h("input", { name: "name", required: true, autocomplete: "off", spellcheck: "false" });
    const kind = select(
      { name: "kind" },
      [...this.kinds.keys()].map((kind) => [kind]),
      "agent",
    );
    ask({
      title: "Add a state",
      content: [field("Name", name), field("Kind", kind)],
      action: "Add",
      submit: async ({ name, kind }) => {
        const edits = changes.addState(this.draft.machine, this.draft.review.document ?? {}, name.trim(), kind);
        await this.draft.edit(
          () => edits,
          () => (this.selected = { state: name.trim() }),
        );
      },
    });
  }

  rename(part, name) {
    return this.draft.edit(
      (machine) => changes.renameState(machine, part.state, name),
      () => (part.state = name),
    );
  }

  changeKind(part, kind) {
    const { properties } = this.kinds.get(kind);
    return this.draft.edit((machine) =>
      changes.changeKind(machine, this.draft.review.document, part.state, kind, properties),
    );
  }

  /** `by` is -1 to try the row earlier, and 1 to try it later. */
  move(part, by) {
    return this.draft.edit(
      () => [{ op: "lower", path: ["transitions", part.row + Math.min(by, 0)] }],
      () => (part.row += by),
    );
  }

  remove(part) {
    // A second press, while the first is on its way, must not take the row that has moved up into its place.
    if (part.removing || (part.state === undefined && part.row === undefined)) return;
    part.removing = true;
    const plan = (machine) =>
      part.row === undefined ? changes.removeState(machine, part.state) : [changes.remove(["transitions", part.row])];
    this.draft.edit(plan, () => (this.selected = {})).then(() => (part.removing = false));
  }

  /** The state or row that a problem's line falls in. */
  partAt(line) {
    const [section, member] = this.draft.review.lines.findLast((place) => place.line <= line)?.at ?? [];
    return member === undefined ? null : ({ states: { state: member }, transitions: { row: member } }[section] ?? null);
  }
}
