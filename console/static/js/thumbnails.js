// Small pictures of captures, read back from the exam's file: what is shown has been saved.

import { getPicture } from "./api.js";
import { h } from "./dom.js";
import { Pane } from "./pane.js";

const KEPT = 60;
const TRIES = 8;
const known = new Map();

/** An element can be in one place only, so each `view` has its own. */
export function thumbnail(view, exam, capture, label, file = "plain") {
  const key = `${view} ${exam} ${capture} ${file}`;
  if (!known.has(key)) {
    known.set(key, new Pane(h("div.pane.small", { title: label }), label));
    load(known.get(key), exam, capture, file);
    if (known.size > KEPT) known.delete(known.keys().next().value);
  }
  return known.get(key).element;
}

export const heatMap = (view, exam, { verdict }) =>
  verdict?.lead && thumbnail(view, exam, verdict.lead, "Heat map: what drove the answer", "heat");

/** A finding reaches the file later than its capture, so the picture is read until it has one. */
export async function load(pane, exam, capture, file, width = 240) {
  for (let attempt = 0; attempt < TRIES; attempt++) {
    const packet = await getPicture(exam, { capture, width }).catch(() => null);
    if (packet) pane.element.classList.toggle("probe", "frequency_mhz" in packet);
    if (packet?.files[file]) await pane.drawFile(packet, file);
    else pane.clear(packet?.scored ? "No map" : "Waiting…");
    if (packet?.scored) return;
    await new Promise((resolve) => setTimeout(resolve, 300 * 1.5 ** attempt));
  }
}
