// The list of past exams.

import { get } from "./api.js";
import { $, h, say, show } from "./dom.js";
import { showSimulated } from "./shell.js";
import { birthday, count, moment, patientName } from "./words.js";

const PAGE = 50;
let most = PAGE;
let turn = 0;
let typing;

$("search").oninput = () => {
  most = PAGE;
  clearTimeout(typing);
  typing = setTimeout(showExams, 150);
};
$("more").onclick = () => {
  most += PAGE;
  showExams();
};

export async function showExams() {
  const mine = ++turn;
  const query = $("search").value;
  const found = await get("exams", { query, most }).catch((error) => ({ exams: [], error }));
  if (mine !== turn || $("exams").hidden) return;
  show($("exam-rows"), found.exams.map(row));
  $("exam-table").hidden = !found.exams.length;
  $("more").hidden = !(found.total > found.exams.length);
  say($("exam-count"), found.error?.message ?? summary(found, query));
  showSimulated(found.exams.some((exam) => exam.simulated));
}

function summary({ exams, total, unreadable }, query) {
  const none = query.trim() ? "No exam matches." : "No exams yet. Start one in Live.";
  const shown = total > exams.length ? `The newest ${exams.length} of ` : "";
  const damaged = unreadable.length ? ` Damaged, and not listed: ${unreadable.join(", ")}.` : "";
  return (total ? `${shown}${count(total, "exam")}.` : none) + damaged;
}

function row({ id, patient, started_ns, lesions, referred, undecided, simulated }) {
  return h(
    "tr",
    h("td", h("a", { href: `#/review/${id}`, "data-key": id }, h("bdi", patientName(patient)))),
    h("td", h("bdi", patient.id)),
    h("td", patient.birth_date ? birthday(patient.birth_date) : "–"),
    h("td", moment(started_ns)),
    h("td", String(lesions)),
    h(
      "td",
      referred && h("span.badge.refer", `Refer ${referred}`),
      undecided && h("span.badge.unsure", `Undecided ${undecided}`),
      lesions && !referred && !undecided && h("span.badge.idle", "No referral"),
      simulated && h("span.badge.simulated", "Simulated"),
    ),
  );
}
