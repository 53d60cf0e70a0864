// One control for one key of the file. Its shape and its hint come from the file's JSON Schema.

import { fill, h } from "../dom.js";
import { asText } from "../format.js";
import { field, options } from "../forms.js";
import { worded } from "../parts.js";
import { remove } from "./changes.js";

const PAUSE_MS = 600;
const LONG = ["prompt", "system"];

let lists = 0;

const types = (schema) => [schema.type, ...(schema.anyOf ?? []).map(types)].flat(Infinity);

/** Each kind of control has `show(value)`, and `read()`, which gives a `value` or `yaml`, or null to leave the key out. */
function typed(control, write, read) {
  return {
    control,
    show: (value) => (control.value = value == null ? "" : write(value)),
    read: () => (control.value.trim() ? read(control.value) : null),
  };
}

function textControl(key, schema, choices) {
  const placeholder = schema.default === undefined ? null : asText(schema.default);
  const attributes = { placeholder, spellcheck: "false", autocomplete: "off" };
  const asValue = (value) => ({ value });
  const asYaml = (yaml) => ({ yaml });
  if (LONG.includes(key)) return { ...typed(h("textarea", { rows: 2 }), asText, asValue), eager: true };
  if (types(schema).some((type) => type === "object" || type === "array") || key === "output") {
    const pretty = (value) =>
      JSON.stringify(value).length > 40 ? JSON.stringify(value, null, 2) : JSON.stringify(value);
    return typed(h("textarea.code", { ...attributes, rows: 1 }), pretty, asYaml);
  }
  const numeric = types(schema).some((type) => type === "integer" || type === "number");
  const list = choices && h("datalist", { id: `choices-${++lists}` });
  const input = typed(
    h("input.code", { ...attributes, list: list?.id }),
    asText,
    numeric ? asYaml : (text) => asValue(text.trim()),
  );
  return { ...input, list, offer: list && ((names) => fill(list, options(names.map((name) => [name])))) };
}

function choiceControl(required) {
  const control = h("select");
  const offer = (names) =>
    fill(control, options([...(required ? [] : [["", "None"]]), ...names.map((name) => [name])]));
  return { ...typed(control, asText, (value) => ({ value })), offer };
}

function flagControl() {
  const control = h("input", { type: "checkbox" });
  return {
    control,
    show: (value) => (control.checked = value === true),
    read: () => (control.checked ? { value: true } : null),
  };
}

function ticksControl(key) {
  const control = h("div.ticks", { role: "group", "aria-label": key });
  const boxes = () => [...control.querySelectorAll("input")];
  return {
    control,
    offer: (names) =>
      fill(
        control,
        names.length
          ? names.map((value) => h("label", h("input", { type: "checkbox", value }), value))
          : h("small", "Define tools in the YAML first."),
      ),
    show: (value) => boxes().forEach((box) => (box.checked = Array.isArray(value) && value.includes(box.value))),
    read() {
      const value = boxes()
        .filter((box) => box.checked)
        .map((box) => box.value);
      return value.length ? { value } : null;
    },
  };
}

function controlFor(key, schema, choices, required) {
  if (schema.type === "boolean") return flagControl();
  if (!choices || key === "event") return textControl(key, schema, choices);
  return schema.type === "array" ? ticksControl(key) : choiceControl(required);
}

/**
 * A labelled control with `sync()`, which shows what `current` gives unless something typed has yet to be taken.
 * `commit` gets what was typed and resolves to whether it was taken. `choices` gives the names to choose from.
 */
export function boundField({ key, schema, required, choices, current, commit }) {
  const { control, show, read, offer, list, eager } = controlFor(key, schema, choices, required);
  let offered, timer;
  let [typedUpTo, takenUpTo] = [0, 0];
  async function send() {
    clearTimeout(timer);
    const upTo = typedUpTo;
    const taken = await commit(read());
    control.ariaInvalid = taken ? null : "true";
    if (taken) takenUpTo = upTo;
  }
  control.addEventListener("change", send);
  control.addEventListener("input", () => {
    typedUpTo += 1;
    clearTimeout(timer);
    if (eager) timer = setTimeout(send, PAUSE_MS);
  });
  const element = field(key, control, schema.description && worded(schema.description));
  if (list) element.append(list);
  element.sync = () => {
    if (typedUpTo !== takenUpTo) return;
    const names = choices && [...new Set([...choices(), ...[current() ?? []].flat().map((name) => asText(name))])];
    if (offer && offered !== (offered = JSON.stringify(names))) offer(names);
    show(current());
  };
  return element;
}

/** The field for `key` of the mapping at `path()`, which is asked afresh since a state may be renamed meanwhile. */
export function keyField(draft, path, key, form, choices) {
  const current = () => [...path(), key].reduce((value, step) => value?.[step], draft.review.document);
  const edits = (given) =>
    given
      ? [{ op: "set", path: [...path(), key], ...given }]
      : current() === undefined
        ? []
        : [remove([...path(), key])];
  const required = form.required?.includes(key);
  return boundField({
    key,
    schema: form.properties[key],
    required,
    choices,
    current,
    commit: (given) => draft.edit(() => edits(given)),
  });
}
