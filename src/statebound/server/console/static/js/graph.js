// Draws a machine. Text is measured here, and the server places boxes of those sizes.

import { post } from "./api.js";
import { svg } from "./dom.js";
import { asText, shorten } from "./format.js";
import { ANY_STATE, TERMINALS, mainLine } from "./outline.js";
import { OUTCOME_TONES } from "./parts.js";

const MARGIN = 16;
const LINE = 14;
const ruler = document.createElement("canvas").getContext("2d");

/** The fonts are those of graph.css. */
function widthOf(text, font, family) {
  ruler.font = `${font} ${getComputedStyle(document.body).getPropertyValue(family)}`;
  return Math.ceil(ruler.measureText(text).width);
}

function describe(name, state) {
  if (state) {
    const kind = asText(state.kind ?? "no kind");
    return { look: "state", title: name, note: state.writes === true ? `${kind} · writes` : kind };
  }
  if (name === ANY_STATE) return { look: "any", title: "any state" };
  return TERMINALS.includes(name)
    ? { look: `end.${OUTCOME_TONES[name]}`, title: name }
    : { look: "missing", title: name, note: "no such state" };
}

function node(name, state) {
  const { look, title, note } = describe(name, state);
  const lines = [title, note].filter(Boolean).map((line) => shorten(line, 32));
  const width = Math.max(widthOf(lines[0], "600 13px", "--sans"), widthOf(lines[1] ?? "", "11px", "--sans")) + 32;
  return { name, look, lines, width: Math.max(width, note ? 104 : 80), height: note ? 46 : 30 };
}

function caption({ event, guard, max, reason }) {
  const lines = [
    event,
    guard != null && `if ${asText(guard)}`,
    max != null && `max ${asText(max)}`,
    reason != null && `“${asText(reason)}”`,
  ];
  return lines.filter(Boolean).map((line) => line.replace(/\s+/g, " "));
}

function labelled(row) {
  const lines = caption(row).map((line) => shorten(line, 26));
  const width = Math.max(...lines.map((line) => widthOf(line, "11px", "--mono"))) + 14;
  return { row, lines, label: { width, height: lines.length * LINE + 4 } };
}

let last = {};

/** Most edits move nothing, so the last answer is kept. */
async function place(sketch) {
  const asked = JSON.stringify(sketch);
  if (last.asked === asked) return last.layout;
  try {
    last = { asked, layout: await post("/console/layout", sketch) };
  } catch (error) {
    throw error.status === 422 ? new Error("this machine has too many states or rows to draw") : error;
  }
  return last.layout;
}

function stack(lines, x, spacing) {
  const top = ((1 - lines.length) * spacing) / 2;
  return lines.map((line, index) => svg(index ? "text.note" : "text", { x, y: top + index * spacing }, line));
}

function drawNode({ name, look, lines, width, height }, [x, y]) {
  const box = { x: -width / 2, y: -height / 2, width, height, rx: lines.length > 1 ? 9 : 15 };
  return svg(
    `g.node.${look}`,
    { transform: `translate(${x} ${y})`, "data-state": name },
    svg("title", name),
    svg("rect", box),
    stack(lines, 0, 16),
  );
}

function drawArrow({ curve: [first, ...rest], tip: [x, y] }) {
  const [fromX, fromY] = rest.at(-1);
  const angle = (Math.atan2(y - fromY, x - fromX) * 180) / Math.PI;
  const d = `M${first}C${rest.join(" ")}`;
  return [
    svg("path.reach", { d }),
    svg("path.line", { d }),
    svg("path.tip", { d: "M0 0l-8-3.6v7.2z", transform: `translate(${x} ${y}) rotate(${angle})` }),
  ];
}

function drawRow({ row, lines, label: { width, height } }, route) {
  const box = svg("rect", { x: 3 - width / 2, y: -height / 2, width: width - 4, height, rx: 5 });
  const label = svg("g.label", { transform: `translate(${route.label})` }, box, stack(lines, 8 - width / 2, LINE));
  const title = `${row.from} to ${row.to} on ${caption(row).join(", ")}`;
  return svg(
    row.from === ANY_STATE ? "g.edge.wild" : "g.edge",
    { "data-row": row.index },
    svg("title", title),
    drawArrow(route),
    label,
  );
}

/** The picture, with its elements by state's name and by row's index. `always` names nodes to draw even if unused. */
export async function drawGraph(machine, always = []) {
  const { start, states, rows } = machine;
  const names = new Set(
    [start, ...states.keys(), ...rows.flatMap((row) => [row.from, row.to]), ...always].filter((name) => name !== null),
  );
  const nodes = [...names].map((name) => node(name, states.get(name)));
  const number = new Map([...names].map((name, index) => [name, index + 1]));
  const edges = rows.map(labelled);
  const straight = new Set(mainLine(machine));
  const arrows = edges.map(({ row, label }) => ({
    tail: number.get(row.from),
    head: number.get(row.to),
    label,
    weight: straight.has(row) ? 12 : 1,
  }));
  const entry = start === null ? [] : [{ tail: 0, head: number.get(start), weight: 12 }];
  const boxes = [{ width: 10, height: 10 }, ...nodes.map(({ width, height }) => ({ width, height }))];
  const layout = await place({ boxes, arrows: [...arrows, ...entry] });

  const drawnStates = new Map(nodes.map((each, index) => [each.name, drawNode(each, layout.boxes[index + 1])]));
  const drawnRows = new Map(edges.map((each, index) => [each.row.index, drawRow(each, layout.arrows[index])]));
  const [cx, cy] = layout.boxes[0];
  const beginning =
    entry.length > 0 && svg("g.edge.entry", svg("circle.tip", { cx, cy, r: 5 }), drawArrow(layout.arrows.at(-1)));
  const [width, height] = [layout.width + 2 * MARGIN, layout.height + 2 * MARGIN];
  const leaving = Map.groupBy(rows, (row) => row.from);
  // Each state is followed by its rows, which is the order in which Tab visits them.
  const parts = [...drawnStates].map(([name, element]) => [
    element,
    (leaving.get(name) ?? []).map((row) => drawnRows.get(row.index)),
  ]);
  const element = svg(
    "svg.graph",
    { viewBox: `${-MARGIN} ${-MARGIN} ${width} ${height}`, width, height },
    beginning,
    parts,
  );
  element.style.setProperty("--width", `${width}px`);
  return { element, states: drawnStates, rows: drawnRows, width, height };
}
