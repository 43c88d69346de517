// One picture at its true proportions, with the outlines and calipers of its own packet.

import { decode } from "./api.js";
import { h, say, show, svg } from "./dom.js";
import { atLeast } from "./words.js";

const RULERS_MM = [0.2, 0.5, 1, 2, 5, 10, 20];

export class Pane {
  #canvas = h("canvas");
  #context = this.#canvas.getContext("bitmaprenderer");
  #lines = svg("svg", { preserveAspectRatio: "none", "aria-hidden": true });
  #labels = h("div.labels");
  #title = h("span.title");
  #simulated = h("span.simulated");
  #remark = h("span.remark");
  #veil = h("p.veil");
  #aspect = 4;

  constructor(element, title = "") {
    this.element = element;
    this.picture = h(
      "div.picture",
      { role: "img", hidden: true },
      this.#canvas,
      this.#lines,
      this.#labels,
    );
    this.title = title;
    this.view = h("div.view", this.picture, this.#veil);
    element.append(h("div.caption", this.#title, this.#remark, this.#simulated), this.view);
  }

  set title(text) {
    say(this.#title, text);
    this.picture.ariaLabel = text;
  }

  /** The pixels across that the picture takes on the screen; 0 while it is out of sight. */
  get width() {
    const { clientWidth, clientHeight } = this.view;
    return Math.round(Math.min(clientWidth, clientHeight * this.#aspect) * devicePixelRatio);
  }

  /** Changes the picture and all that is drawn on it in one step. */
  draw(packet, bitmap) {
    const [width, height] = packet.size;
    const [across, down] = packet.mm;
    const unscaled = "frequency_mhz" in packet ? Math.max(width / height, 0.75) : width / height;
    this.#aspect = across && down ? (width * across) / (height * down) : unscaled;
    this.picture.style.setProperty("--aspect", this.#aspect);
    this.picture.dataset.capturedMs = packet.captured_ms;
    this.picture.hidden = false;
    if (this.#canvas.width !== bitmap.width) this.#canvas.width = bitmap.width;
    if (this.#canvas.height !== bitmap.height) this.#canvas.height = bitmap.height;
    this.#context.transferFromImageBitmap(bitmap);
    this.#lines.setAttribute("viewBox", `0 0 ${width} ${height}`);
    const lesions = packet.lesions ?? [];
    show(
      this.#lines,
      packet.surface && svg("path.surface", { d: path(packet.surface) }),
      packet.outlines?.map((points) => svg("path.outline", { d: `${path(points)}Z` })),
      lesions.map((lesion) => caliper(lesion, width)),
    );
    show(
      this.#labels,
      across && ruler(width * across),
      lesions.map((each) => measure(each, packet.size)),
    );
    say(this.#simulated, packet.simulated ? "Simulated" : "");
    say(this.#remark, remark(packet));
    this.picture.ariaDescription = this.#labels.querySelector(".measure")?.textContent ?? null;
    this.#cover("", false);
  }

  async drawFile(packet, file = "plain") {
    this.draw(packet, await decode(packet.files[file]));
  }

  /** Greys the picture, and takes its findings away, so that it cannot pass for current. */
  markStale(text) {
    this.#cover(text, true);
  }

  clear(text = "", { stale = false } = {}) {
    this.picture.hidden = true;
    this.#lines.replaceChildren();
    say(this.#simulated, "");
    say(this.#remark, "");
    this.#cover(text, stale);
  }

  #cover(text, stale) {
    say(this.#veil, text);
    this.element.classList.toggle("stale", stale);
  }
}

const path = (points) => (points.length ? `M${points.join("L")}` : "M0,0");

function caliper({ caliper: [line, top, floor], floor_seen }, width) {
  const bar = (y) => `M${line - width / 120},${y}h${width / 60}`;
  const d = `${bar(top)}M${line},${top}V${floor}${floor_seen ? bar(floor) : ""}`;
  return svg(`path.caliper.${floor_seen ? "" : "open"}`, { d });
}

function measure(lesion, [width, height]) {
  const [line, , floor] = lesion.caliper;
  return h(
    "span.measure",
    { "--x": `${(100 * line) / width}%`, "--y": `${(100 * floor) / height}%` },
    `${atLeast(lesion.floor_seen)}${lesion.thickness_mm.toFixed(2)} mm thick`,
    lesion.width_mm && ` · ${atLeast(lesion.sides_seen)}${lesion.width_mm.toFixed(1)} mm wide`,
  );
}

function ruler(widthMm) {
  const mm = RULERS_MM.findLast((length) => length < widthMm / 7) ?? 0.1;
  return h("span.ruler", { "--length": `${(100 * mm) / widthMm}%` }, `${mm} mm`);
}

function remark(packet) {
  if (!("frequency_mhz" in packet)) return "";
  const scale = packet.mm.every(Boolean) ? "" : "Not to scale: the spacing is unknown.";
  return [packet.reason, packet.lesions?.length && packet.caveat, scale].filter(Boolean).join(" ");
}
