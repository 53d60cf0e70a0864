// What each action on the canvas does to the file, as edits for the server to make.

import { ANY_STATE } from "../outline.js";

export const set = (path, value) => ({ op: "set", path, value });
export const remove = (path) => ({ op: "remove", path });

const first = (section) => Object.keys(section ?? {})[0];

/** The keys that a new state of each kind needs, filled in from what the machine has. */
const STARTERS = {
  agent: ({ models }) => ({ model: first(models) ?? "worker", prompt: "{{ input }}" }),
  tool: ({ tools }) => ({ tool: first(tools) ?? "tool" }),
  evaluate: () => ({ checks: ["event.data != null"] }),
  transform: () => ({ value: "input" }),
  undo: () => ({ writes: true }),
  approval: () => ({ timeout: "24h" }),
  delay: () => ({ for: "5m" }),
  callback: () => ({ timeout: "24h" }),
  fan_out: () => ({ children: [{ machine: "child.yaml" }] }),
  fan_in: (_, { states }) => ({ of: [...states].findLast(([, { kind }]) => kind === "fan_out")?.[0], timeout: "1h" }),
};

export function addState(machine, document, name, kind) {
  if (machine.states.has(name)) throw new Error(`there is already a state named ${name}`);
  const state = { kind, ...STARTERS[kind]?.(document, machine) };
  return [set(["states", name], state), ...(machine.states.has(machine.start) ? [] : [set(["start"], name)])];
}

/** Keeps the keys that the new kind also has. */
export function changeKind(machine, document, name, kind, keys) {
  const state = machine.states.get(name);
  const needed = Object.entries(STARTERS[kind]?.(document, machine) ?? {}).filter(([key]) => !(key in state));
  return [
    set(["states", name, "kind"], kind),
    ...Object.keys(state)
      .filter((key) => !(key in keys))
      .map((key) => remove(["states", name, key])),
    ...needed.map(([key, value]) => set(["states", name, key], value)),
  ];
}

/** Expressions that name the state are left for `check` to point out. */
export function renameState({ start, states, rows }, old, name) {
  const mentions = [
    ...(start === old ? [["start"]] : []),
    ...[...states].filter(([, state]) => state.of === old).map(([other]) => ["states", other, "of"]),
    ...rows.flatMap((row) =>
      ["from", "to"].filter((end) => row[end] === old).map((end) => ["transitions", row.index, end]),
    ),
  ];
  return [...mentions.map((path) => set(path, name)), { op: "rename", path: ["states", old], value: name }];
}

export function removeState({ states, rows }, name) {
  const touching = rows.filter((row) => row.from === name || row.to === name).reverse();
  return [
    ...touching.map((row) => remove(["transitions", row.index])),
    ...(states.has(name) ? [remove(["states", name])] : []),
  ];
}

/** A row for the first event that the state does not yet always handle. It goes after the state's others, and before `*`. */
export function addRow({ rows }, events, from, to) {
  const own = rows.filter((row) => row.from === from);
  const handled = (event) => own.some((row) => row.event === event && row.guard == null && row.max == null);
  const event = events.find((event) => !handled(event)) ?? "fault";
  const after = own.at(-1) ?? rows.findLast((row) => row.from !== ANY_STATE);
  return { op: "insert", path: ["transitions", after ? after.index + 1 : 0], value: { from, event, to } };
}
