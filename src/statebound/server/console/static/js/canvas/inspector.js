// The fields of what is selected. They are made once for each selection and then kept in step, so typing is never lost.

import { fill, h, region } from "../dom.js";
import { isRecord } from "../format.js";
import { button, field, options } from "../forms.js";
import { ANY_STATE, TERMINALS } from "../outline.js";
import { icon } from "../parts.js";
import { boundField, keyField } from "./fields.js";

// Keys that every kind has, and that few states set.
const LAST = ["emits", "timeout"];

const names = (draft, section) =>
  Object.keys(isRecord(draft.review.document?.[section]) ? draft.review.document[section] : {});

const synced = (element, sync) => Object.assign(element, { sync });

const head = (title, ...buttons) => h("header", h("h2", title), h("div.row", buttons));

function machineFields({ draft, forms }) {
  return [
    head("Machine"),
    keyField(draft, () => [], "name", forms.machine),
    keyField(
      draft,
      () => [],
      "start",
      forms.machine,
      () => names(draft, "states"),
    ),
    keyField(draft, () => [], "result", forms.machine),
    h("h3", "Budget"),
    Object.keys(forms.budget.properties).map((key) => keyField(draft, () => ["budget"], key, forms.budget)),
    h("p.faint", "Models, tools and the input's schema are edited in the YAML."),
  ];
}

function rowsFrom(editor, part) {
  const { draft } = editor;
  const line = ({ index, event, to }) =>
    h(
      "li",
      button([h("code", event), icon("arrow"), to], () => editor.select({ row: index })),
    );
  const list = region(h("ul.rows"), (rows) => rows.map(line));
  const target = h("select");
  const targets = region(target, (states) => options([["", "Choose a state…"], ...states.map((name) => [name])]));
  const add = button("Add row", () => target.value && editor.connect(part.state, target.value));
  return synced(
    h("div.stack", h("h3", "Rows from here"), list, h("div.row.connect", field("Connect to", target), add)),
    () => {
      list.show(
        draft.machine.rows
          .filter((row) => row.from === part.state)
          .map(({ index, event, to }) => ({ index, event, to })),
      );
      targets.show([...names(draft, "states"), ...TERMINALS]);
    },
  );
}

function stateFields(editor, part) {
  const { draft, kinds } = editor;
  const kind = () => draft.machine.states.get(part.state)?.kind;
  const form = kinds.get(kind()) ?? { properties: {} };
  const from = (section) => () => names(draft, section);
  const choices = { model: from("models"), tool: from("tools"), tools: from("tools"), of: from("states") };
  const keys = Object.keys(form.properties)
    .filter((key) => key !== "kind")
    .toSorted((a, b) => LAST.includes(a) - LAST.includes(b));
  return [
    head(
      "State",
      button("Delete", () => editor.remove(part), { class: "risky" }),
    ),
    h(
      "div.pair",
      boundField({
        key: "name",
        schema: {},
        current: () => part.state,
        commit: (given) => given && editor.rename(part, given.value),
      }),
      boundField({
        key: "kind",
        schema: {},
        required: true,
        choices: () => [...kinds.keys()],
        current: kind,
        commit: ({ value }) => editor.changeKind(part, value),
      }),
    ),
    keys.map((key) => keyField(draft, () => ["states", part.state], key, form, choices[key])),
    rowsFrom(editor, part),
  ];
}

function rowFields(editor, part) {
  const { draft, forms } = editor;
  const from = () => draft.machine.rows.find(({ index }) => index === part.row)?.from;
  const choices = {
    from: () => [...names(draft, "states"), ANY_STATE],
    event: () => [...editor.eventsOf(from()), ...draft.review.faults],
    to: () => [...names(draft, "states"), ...TERMINALS],
  };
  const [earlier, later] = [
    button("Try earlier", () => editor.move(part, -1)),
    button("Try later", () => editor.move(part, 1)),
  ];
  const place = h("small");
  const order = synced(h("div.field", h("div.row", earlier, later), place), () => {
    const { length } = draft.review.document.transitions;
    [earlier.disabled, later.disabled] = [part.row === 0, part.row === length - 1];
    fill(place, `Row ${part.row + 1} of ${length}. The first row that matches is taken.`);
  });
  return [
    head(
      "Row",
      button("Delete", () => editor.remove(part), { class: "risky" }),
    ),
    Object.keys(forms.row.properties).map((key) =>
      keyField(draft, () => ["transitions", part.row], key, forms.row, choices[key]),
    ),
    order,
  ];
}

export function inspector(editor) {
  const element = h("div.inspector");
  let shown, kind;
  editor.addEventListener("change", () => {
    const { selected, draft } = editor;
    element.inert = draft.review?.document == null;
    if (element.inert) return;
    const selectedKind = draft.machine.states.get(selected.state)?.kind;
    if (selected !== shown || selectedKind !== kind) {
      const controls = () => [...element.querySelectorAll("input, select, textarea")];
      const focused = element.contains(document.activeElement);
      const place = selected === shown ? controls().indexOf(document.activeElement) : 0;
      // Blurring first has a field hand over what was typed in it.
      if (focused) document.activeElement.blur();
      const fields =
        selected.row !== undefined ? rowFields : selected.state !== undefined ? stateFields : machineFields;
      fill(element, fields(editor, selected));
      if (focused) controls()[place]?.focus();
      [shown, kind] = [selected, selectedKind];
    }
    for (const part of element.querySelectorAll("div")) part.sync?.();
  });
  return element;
}
