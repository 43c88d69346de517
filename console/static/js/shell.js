// What is on every screen: whose exam it is, whether it is simulated, and the health strip.

import { station } from "./api.js";
import { $, h, onChange, say, show } from "./dom.js";
import { isolated, moment, patientFacts, patientName } from "./words.js";

const CALMING_MS = 3000;

say($("disclaimer"), station.disclaimer);

export const showPatient = onChange((exam, otherwise) => {
  if (!exam) return show($("whose"), h("span.muted", otherwise));
  const when = exam.ended_ns ? ` · examined ${moment(exam.started_ns)} by` : " · with";
  show(
    $("whose"),
    h("strong", { dir: "auto" }, patientName(exam.patient)),
    h("small", `${patientFacts(exam.patient)}${when} ${isolated(exam.operator)}`),
  );
});

export function showSimulated(simulated) {
  $("simulated").hidden = !simulated;
}

export const showHealth = onChange((health, exam) => {
  const recording = exam?.recording
    ? { label: "Recording", text: "everything", level: "recording" }
    : { label: "Recording", text: exam ? "captures" : "off", level: exam ? "good" : "idle" };
  show($("health"), [...health, recording].map(healthItem));
  const faults = health.filter((item) => item.level === "fault");
  showAlarm(faults.map(({ label, text }) => `${label}: ${text}`).join("  ·  "));
});

let calming;

// A node is often restarted within a second, and a banner that only flashed would say nothing.
const showAlarm = onChange((text) => {
  clearTimeout(calming);
  $("alarm").classList.toggle("over", !text);
  if (text) return say($("alarm"), text);
  if ($("alarm").textContent) say($("alarm"), "Working again after an interruption.");
  calming = setTimeout(() => say($("alarm"), ""), CALMING_MS);
});

export function showLost(refused) {
  const text = refused
    ? "refused. dermaflow was restarted: open the new address that it printed."
    : "lost. Nothing on this page is current. Trying again…";
  showHealth([{ label: "Connection", level: "fault", text }], undefined);
  $("health").lastChild.hidden = true; // Whether it is recording is not known.
}

const healthItem = ({ label, level, text }) => h(`li.${level}`, h("b", label), ` ${text}`);
