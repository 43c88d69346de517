// One past exam: its lesions, their findings and history, and its reports.

import { correctPatient, deleteExam, enterHistology } from "./amendments.js";
import { download, get, station } from "./api.js";
import { $, action, h, show, toast } from "./dom.js";
import { decisionText, findingCard, lesionChip, noteList } from "./finding.js";
import * as player from "./player.js";
import { rerun } from "./rerun.js";
import { showPatient, showSimulated } from "./shell.js";
import { heatMap } from "./thumbnails.js";
import { atLeast, day, isolated, modeName, signed } from "./words.js";

const FILES = {
  "report.pdf": "PDF",
  "report.html": "HTML",
  "lesions.csv": "CSV",
  "dicom.zip": "DICOM",
};

let wanted = null;
let exam = null;
let earlier = [];
let chosen = 1;
let besides = [];
let loaded = null;

const lesion = () => exam.lesions[chosen - 1];
const visits = () => earlier.filter((visit) => visit.matches.includes(chosen));

$("rerun").onclick = () => rerun(exam);
$("correct").onclick = () => correctPatient(exam);
$("delete").onclick = () => deleteExam(exam);
$("beside").onchange = () => player.setBeside(besides[$("beside").value]);
show(
  $("downloads"),
  Object.entries(FILES).map(([name, label]) =>
    h(
      "button.download",
      { "aria-label": `Download ${label}`, onclick: action(() => download(exam.id, name)) },
      label,
    ),
  ),
);

export function closeRecord() {
  wanted = exam = loaded = null;
  player.unload();
  for (const id of ["past-lesions", "past-verdict", "past-details"]) show($(id));
  $("record").inert = true;
}

/** Opens an exam or, if it is open, reads it again. */
export async function showRecord(id) {
  if (id !== wanted) {
    closeRecord();
    chosen = 1;
  }
  wanted = id;
  const found = await Promise.all([get(`exams/${id}`), get(`exams/${id}/earlier`)]).catch(
    (error) => error,
  );
  if (id !== wanted) return;
  if (found instanceof Error) {
    if (!document.querySelector("dialog")) toast(found.message, { bad: true });
    return location.replace("#/review");
  }
  [exam, earlier] = found;
  $("record").inert = false;
  showPatient(exam);
  showSimulated(exam.simulated);
  $("rerun").disabled = !exam.lesions.some((each) => each.captures.length);
  showLesion();
}

function showLesion() {
  const choose = (number) => () => {
    chosen = number;
    showLesion();
  };
  const site = lesion();
  show(
    $("past-lesions"),
    exam.lesions.map((each) => lesionChip(each, each === site, choose(each.number))),
  );
  show(
    $("past-verdict"),
    site
      ? findingCard(site, `Finding on lesion ${chosen}`, heatMap("review", exam.id, site))
      : h("p.empty", "This exam has no lesion."),
    site?.decision && decisionText(site),
  );
  show(
    $("past-details"),
    site && [
      section("Earlier visit", earlierVisits(site)),
      section("Histology", histology(site)),
      site.notes.length && section("Notes", noteList(site.notes)),
    ],
    exam.changes.length &&
      section(
        "Changes",
        exam.changes.map((change) => h("p", change.what, h("br"), h("small", signed(change)))),
      ),
  );
  const reel = JSON.stringify([chosen, site?.captures, visits().map((visit) => visit.exam)]);
  if (reel === loaded) return;
  loaded = reel;
  offerBesides();
  site ? player.load(exam.id, site, besides[$("beside").value]) : player.unload();
}

const section = (title, content) => h("section.stack", h("h3", title), content);

function offerBesides() {
  besides = [
    ...visits()
      .filter((visit) => visit.lesion.captures.some((each) => each.modality === "dermoscopy"))
      .map((visit) => ({
        visit,
        label: `Visit of ${day(visit.started_ns)}, lesion ${visit.lesion.number}`,
      })),
    ...station.shipped_modes.map((mode) => ({ mode, label: modeName(mode) })),
    { heat: true, label: "Heat map" },
  ];
  show(
    $("beside"),
    besides.map(({ label }, value) => h("option", { value }, label)),
  );
}

function earlierVisits(site) {
  const found = visits();
  if (!found.length) return h("p.muted", "None with this patient ID and body site.");
  const ambiguous =
    found.some((visit) => visit.matches.length > 1) ||
    new Set(found.map((visit) => visit.exam)).size < found.length;
  return [
    ambiguous &&
      h(
        "p.warning",
        `Several lesions are at “${isolated(site.body_site)}”. Check by eye that it is the same one.`,
      ),
    found.map(({ started_ns, lesion: then }) => {
      const sizes = [
        growth("Diameter", "diameter_mm", 1, then.verdict, site.verdict),
        growth("Thickness", "thickness_mm", 2, then.verdict, site.verdict),
      ];
      return h(
        "div",
        h(
          "small",
          `${day(started_ns)}, lesion ${then.number}`,
          then.verdict && ` · ${then.verdict.headline}`,
          then.verdict?.simulated && " · simulated",
        ),
        sizes.some(Boolean) ? sizes : h("p", "No size was measured at both visits."),
      );
    }),
  ];
}

function growth(name, key, digits, then, now) {
  if (then?.[key] == null || now?.[key] == null) return null;
  const [before, after] = [then, now].map((verdict) => verdict[key].toFixed(digits));
  const [open, stillOpen] = [then, now].map((verdict) =>
    key === "thickness_mm" ? atLeast(verdict.floor_seen) : "",
  );
  const change = `${after - before < 0 ? "−" : "+"}${Math.abs(after - before).toFixed(digits)} mm`;
  // The difference of lower bounds says nothing.
  return h(
    "p",
    `${name} ${open}${before} → ${stillOpen}${after} mm `,
    !open && !stillOpen && h("strong", after === before ? "unchanged" : change),
  );
}

function histology(site) {
  const known = site.histology;
  const entry = known
    ? h(
        "div.note",
        h("strong", station.classes[known.label] ?? "Something else"),
        known.text && h("p", { dir: "auto" }, known.text),
        h("small", signed(known)),
      )
    : h("p.muted", "Not entered.");
  const onclick = () => enterHistology(exam, site);
  return h(
    "div.decided",
    entry,
    h(
      "button",
      { "data-key": "histology", onclick },
      known ? "Change histology" : "Enter histology",
    ),
  );
}
