// Runs a past exam again with another model, and shows what changed. The record stays as it is.

import { post, station } from "./api.js";
import { action, h, show } from "./dom.js";
import { findingCard } from "./finding.js";
import { ask, field } from "./forms.js";
import { percent } from "./words.js";

export function rerun(exam) {
  const model = field("Model", "model", { tag: "select", options: [...station.models.entries()] });
  const results = h("div.comparison", { role: "status" });
  const tell = (text) => show(results, h("div.heading", text));
  const run = async () => {
    tell(h("p.muted", "Replaying the exam…"));
    const again = await post(`exams/${exam.id}/rerun/${model.lastChild.value}`);
    const rows = exam.lesions.map(
      (lesion, index) => lesion.captures.length && compare(lesion, again.lesions[index]),
    );
    show(results, rows);
  };
  const onclick = action(run, (text) => tell(h("p.problem", text)));
  ask({
    title: "Run this exam again",
    body: [
      h("p.muted", "The recorded findings are not changed."),
      h("div.row.fill", model, h("button.primary", { type: "button", onclick }, "Run")),
      results,
    ],
    size: "medium",
  });
}

function compare(before, after) {
  const changed = changes(before.verdict, after.verdict);
  return [
    h(
      "div.heading",
      h("strong", `Lesion ${before.number} · `, h("bdi", before.body_site)),
      h(
        `span.badge.${changed.length ? "unsure" : "idle"}`,
        changed.length ? `Changed: ${changed.join(", ")}` : "No change",
      ),
    ),
    findingCard(before, "As recorded"),
    findingCard(after, "Run again"),
  ];
}

function changes(before, after) {
  const aspects = {
    referral: (verdict) => verdict?.headline,
    risk: (verdict) => verdict?.risk,
    "leading class": (verdict) => verdict?.classes[0]?.[0],
    malignancy: (verdict) => verdict?.malignancy != null && percent(verdict.malignancy),
    size: (verdict) => `${verdict?.diameter_mm} ${verdict?.thickness_mm}`,
  };
  return Object.keys(aspects).filter((name) => aspects[name](before) !== aspects[name](after));
}
