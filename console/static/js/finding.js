// A lesion's finding, the same during the exam and in review.

import { station } from "./api.js";
import { h } from "./dom.js";
import { atLeast, captureName, percent, signed } from "./words.js";

const CLASSES_SHOWN = 3;

/** Only a clear no is neutral: "cannot tell" must never look like "benign". */
export const tone = (finding) =>
  finding.refer ? "refer" : finding.refer === false ? "" : "unsure";

export const headline = (finding) =>
  h(`p.headline.${tone(finding)}`, finding.headline, finding.risk && h("span.badge", finding.risk));

/** What a capture has had to do with its lesion's verdict. */
export function stateOf({ number }, verdict) {
  if (!verdict?.considered.includes(number)) return "unscored";
  return verdict.rests_on.includes(number) ? "used" : "unfit";
}

export function findingCard(lesion, title, picture = null) {
  const { verdict, captures } = lesion;
  const heading = h("h3", title);
  if (!verdict) {
    const state = captures.length ? "Being scored…" : "No capture";
    return h("div.finding.stack.idle", heading, h("p.headline", state));
  }
  const names = (state) =>
    captures
      .filter((capture) => stateOf(capture, verdict) === state)
      .map((capture) => captureName(capture).toLowerCase())
      .join(", ");
  const [used, unfit, unscored] = ["used", "unfit", "unscored"].map(names);
  return h(
    `div.finding.stack.${tone(verdict)}`,
    h("div.heading", h("div.stack", heading, headline(verdict)), picture),
    verdict.reason && h("p.muted", verdict.reason),
    verdict.disagreement && h("p.warning", verdict.disagreement),
    figures(verdict),
    verdict.classes.length > 0 &&
      h("div.classes", verdict.classes.slice(0, CLASSES_SHOWN).map(classRow)),
    h(
      "small",
      [
        verdict.simulated && "Simulated.",
        used && `Rests on ${used}.`,
        unfit && `Left out as unfit: ${unfit}.`,
        unscored && `Not scored yet: ${unscored}.`,
        verdict.thickness_mm != null && verdict.caveat,
        verdict.classes.length && station.prior,
      ]
        .filter(Boolean)
        .join(" "),
    ),
  );
}

const classRow = ([name, share]) => [
  h("span", name),
  h("i", { "--share": `${share * 100}%` }),
  h("span", percent(share)),
];

function figures({ malignancy, diameter_mm, thickness_mm, floor_seen }) {
  const known = [
    malignancy != null && ["Malignancy", percent(malignancy)],
    diameter_mm != null && ["Diameter", `${diameter_mm.toFixed(1)} mm`],
    thickness_mm != null && [
      "Ultrasound thickness",
      `${atLeast(floor_seen)}${thickness_mm.toFixed(2)} mm`,
    ],
  ].filter(Boolean);
  return (
    known.length &&
    h(
      "dl.figures",
      known.map(([name, value]) => h("div", h("dt", name), h("dd", value))),
    )
  );
}

export function decisionText({ decision }) {
  const how = decision.overrules ? "Operator’s decision" : "Accepted";
  return h(
    "div.note",
    h("strong", `${how}: ${decision.refer ? "refer" : "do not refer"}`),
    decision.reason && h("p", { dir: "auto" }, decision.reason),
    h("small", signed(decision)),
  );
}

export const noteList = (notes) =>
  notes.map((note) =>
    h("div.note.notice", h("p", { dir: "auto" }, note.text), h("small", signed(note))),
  );

export const lesionChip = (lesion, chosen, onclick) =>
  h(
    "button",
    { "aria-pressed": chosen, "data-key": lesion.number, title: lesion.body_site, onclick },
    h("b", lesion.number),
    " ",
    h("bdi", lesion.body_site),
  );
