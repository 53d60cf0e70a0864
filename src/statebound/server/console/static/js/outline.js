// A machine's states and rows, read from a document that may be half written.

import { asText, isRecord } from "./format.js";

export const TERMINALS = ["done", "escalate", "abort"];
export const ANY_STATE = "*";

const record = (value) => (isRecord(value) ? value : {});

/** `rows` leaves out those with no ends, so each keeps its `index` in the file. */
export function outline(document) {
  const { start, states, transitions } = record(document);
  const rows = (Array.isArray(transitions) ? transitions : [])
    .map((row, index) => ({ ...record(row), index }))
    .filter(({ from, to }) => from != null && to != null)
    .map((row) => ({ ...row, from: asText(row.from), to: asText(row.to), event: asText(row.event ?? "?") }));
  return {
    start: start ? asText(start) : null,
    states: new Map(Object.entries(record(states)).map(([name, state]) => [name, record(state)])),
    rows,
  };
}

/** The rows of a shortest way from the start to `done`. */
export function mainLine({ start, rows }) {
  const leaving = Map.groupBy(rows, (row) => row.from);
  const ways = new Map([[start, []]]);
  for (const [state, way] of ways) {
    for (const row of leaving.get(state) ?? []) if (!ways.has(row.to)) ways.set(row.to, [...way, row]);
  }
  return ways.get("done") ?? [];
}
