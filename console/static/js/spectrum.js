// The estimated spectrum at a point that is clicked, or moved to with the arrow keys.

import { get } from "./api.js";
import { $, h, show, svg } from "./dom.js";

const STEPS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
  Enter: [0, 0],
};
const MARGIN = { left: 38, right: 8, top: 10, bottom: 22 };

export class Spectrum {
  #spot = h("i.spot", { hidden: true });
  #place = null;
  #source = null;
  #turn = 0;
  #resizing = null;

  constructor(picture) {
    picture.append(this.#spot);
    picture.tabIndex = 0;
    picture.onclick = ({ clientX, clientY }) => {
      const box = picture.getBoundingClientRect();
      this.#moveTo((clientX - box.x) / box.width, (clientY - box.y) / box.height);
    };
    picture.onkeydown = (event) => {
      if (!STEPS[event.key]) return;
      event.preventDefault();
      const { x, y } = this.#place ?? { x: 0.5, y: 0.5 };
      this.#moveTo(x + STEPS[event.key][0] / 50, y + STEPS[event.key][1] / 50);
    };
  }

  /** A new picture: the skin has moved, so the point is dropped. */
  setPicture(exam, query) {
    const source = query && { exam, query };
    if (source && JSON.stringify(source) === JSON.stringify(this.#source)) return;
    this.#source = source;
    this.#place = null;
    this.#spot.hidden = true;
    this.#turn++;
    this.#show(
      h(
        "p.empty",
        query
          ? "Click the white-light picture, or use the arrow keys on it."
          : "There is no picture.",
      ),
    );
  }

  async #moveTo(...place) {
    if (!this.#source) return;
    const [x, y] = place.map((share) => Math.min(Math.max(share, 0), 1));
    this.#place = { x, y };
    this.#spot.hidden = false;
    this.#spot.style.setProperty("--x", `${x * 100}%`);
    this.#spot.style.setProperty("--y", `${y * 100}%`);
    const turn = ++this.#turn;
    const { exam, query } = this.#source;
    const spectrum = await get(`exams/${exam}/spectrum`, { ...query, x, y }).catch((error) => ({
      error,
    }));
    if (turn !== this.#turn) return;
    if (spectrum.error) return this.#show(h("p.empty", spectrum.error.message));
    const chart = svg("svg", { role: "img", "aria-label": describe(spectrum) });
    this.#show(
      chart,
      h(
        "small",
        `Pixel ${spectrum.pixel.join(", ")}. From its colour, not measured; ${spectrum.camera}.`,
      ),
    );
    this.#resizing?.disconnect();
    this.#resizing = new ResizeObserver(() => plot(chart, spectrum));
    this.#resizing.observe(chart);
  }

  #show(...content) {
    show($("spectrum"), h("figcaption.eyebrow", "Estimated reflectance"), content);
  }
}

function plot(chart, { wavelengths_nm: nm, reflectance }) {
  const { width, height } = chart.getBoundingClientRect();
  const top = Math.max(0.2, Math.ceil(Math.max(...reflectance) * 5) / 5);
  const x = (value) =>
    MARGIN.left + ((value - nm[0]) / (nm.at(-1) - nm[0])) * (width - MARGIN.left - MARGIN.right);
  const y = (value) => MARGIN.top + (1 - value / top) * (height - MARGIN.top - MARGIN.bottom);
  show(
    chart,
    [0, top / 2, top].map((level) => [
      svg("path.grid", { d: `M${MARGIN.left},${y(level)}H${width - MARGIN.right}` }),
      svg(
        "text",
        { x: MARGIN.left - 6, y: y(level) + 4, "text-anchor": "end" },
        `${Math.round(level * 100)}%`,
      ),
    ]),
    [400, 500, 600, 700].map((at) =>
      svg("text", { x: x(at), y: height - 5, "text-anchor": "middle" }, at === 700 ? "700 nm" : at),
    ),
    svg("path.curve", { d: `M${nm.map((at, index) => [x(at), y(reflectance[index])]).join("L")}` }),
  );
}

function describe({ wavelengths_nm: nm, reflectance }) {
  const at = (wanted) =>
    `${Math.round(100 * reflectance[nm.findIndex((each) => each >= wanted)])}% at ${wanted} nm`;
  return `Estimated reflectance: ${[450, 550, 650, 750].map(at).join(", ")}`;
}
