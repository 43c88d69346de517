// The exam in progress. Every command names the exam and lesion that were on the screen.

import { command, get } from "./api.js";
import { focusShutter, showCaptures } from "./captures.js";
import { $, action, h, say, show } from "./dom.js";
import { decisionText, findingCard, lesionChip, noteList } from "./finding.js";
import { Draft, ask, closeDialogs, field } from "./forms.js";
import { BODY_SITES } from "./sites.js";
import { showStart } from "./start.js";
import { heatMap } from "./thumbnails.js";
import { count } from "./words.js";

const siteDraft = new Draft($("add-lesion"));
const noteDraft = new Draft($("add-note"));
let exam = null;
let earlierSites = [];

const current = () => exam?.lesions[exam.current - 1];

show(
  $("sites"),
  BODY_SITES.map((value) => h("option", { value })),
);

$("add-lesion").onsubmit = action(() => siteDraft.submit(({ body_site }) => addLesion(body_site)));

$("add-note").onsubmit = action(() =>
  noteDraft.submit(({ text }) => command("AddNote", { exam: exam.id, lesion: exam.current, text })),
);

$("recording").onclick = action(async (event) => {
  event.preventDefault(); // The switch moves when the exam says so.
  await command("SetRecording", { exam: exam.id, on: !exam.recording });
});

$("end").onclick = () => {
  const { id, lesions } = exam;
  const numbers = (test) =>
    lesions
      .filter(test)
      .map((lesion) => lesion.number)
      .join(", ");
  const bare = numbers((lesion) => !lesion.captures.length);
  const undecided = numbers((lesion) => lesion.captures.length && !lesion.decision);
  const unsent = numbers((lesion) => noteDraft.of(`${id} ${lesion.number}`).text?.trim());
  const captures = lesions.flatMap((lesion) => lesion.captures);
  ask({
    title: "End this exam?",
    body: h(
      "div.stack",
      h(
        "p",
        `${count(lesions.length, "lesion")}, ${count(captures.length, "capture")}. Nothing can be captured afterwards.`,
      ),
      bare && h("p.notice", `No capture of lesion ${bare}.`),
      undecided && h("p.notice", `No decision on lesion ${undecided}.`),
      unsent && h("p.notice", `A note on lesion ${unsent} has been typed but not added.`),
    ),
    confirm: "End exam",
    submit: () => command("EndExam", { exam: id }),
  });
};

const addLesion = (body_site) => command("AddLesion", { exam: exam.id, body_site });

/** `latest` is the exam in progress or just ended, or null. */
export function showExam(latest) {
  const before = exam;
  exam = latest?.ended_ns ? null : latest;
  const isNew = exam?.id !== before?.id;
  const moved = isNew || exam?.current !== before?.current;
  if (moved && !$("live").hidden) closeDialogs();
  $("start").hidden = Boolean(exam);
  $("exam").hidden = !exam;
  showCaptures(exam?.id, current());
  if (!exam) return showStart(latest);

  const lesion = current();
  const { id } = exam;
  if (isNew) findEarlierSites(id);
  siteDraft.openFor(id);
  noteDraft.openFor(`${id} ${exam.current}`);
  $("recording").checked = exam.recording;
  const select = (number) => action(() => command("SelectLesion", { exam: id, lesion: number }));
  show(
    $("lesions"),
    exam.lesions.map((each) => lesionChip(each, each === lesion, select(each.number))),
  );
  showEarlierSites();
  $("no-lesion").hidden = Boolean(lesion);
  $("evidence").hidden = !lesion;
  show(
    $("verdict"),
    lesion &&
      findingCard(lesion, `Finding on lesion ${lesion.number}`, heatMap("live", id, lesion)),
  );
  show($("decision"), lesion && decisionRow(lesion));
  const { headline, risk } = lesion?.verdict ?? {};
  say($("announcer"), headline ? `Lesion ${lesion.number}: ${headline}. ${risk ?? ""}` : "");
  show($("notes"), lesion && noteList(lesion.notes));
  if (moved) lesion ? focusShutter() : $("add-lesion").elements.body_site.focus();
}

async function findEarlierSites(id) {
  earlierSites = [];
  // The exam's file may be a moment behind, and these are only suggestions.
  await new Promise((resolve) => setTimeout(resolve, 1000));
  const earlier = await get(`exams/${id}/earlier`).catch(() => []);
  if (exam?.id !== id) return;
  earlierSites = [...new Set(earlier.map(({ lesion }) => lesion.body_site))];
  showEarlierSites();
}

function showEarlierSites() {
  const left = earlierSites.filter(
    (site) => !exam.lesions.some((lesion) => lesion.body_site === site),
  );
  const chip = (site) =>
    h("button.quiet", { onclick: action(() => addLesion(site)) }, "Seen before: ", h("bdi", site));
  show($("seen-before"), left.map(chip));
}

function decisionRow(lesion) {
  const seen = lesion.captures.map((capture) => capture.number);
  const about = { exam: exam.id, lesion: lesion.number, seen };
  const refer = lesion.verdict?.refer;
  const decide = (label, style) =>
    h(`button.${style}`, { "data-key": "decide", onclick: () => overrule(about, refer) }, label);
  if (lesion.decision) return h("div.decided", decisionText(lesion), decide("Change", "quiet"));
  if (!lesion.verdict) return null;
  if (refer == null) return h("div.actions", decide("Decide", ""));
  const accept = action(() => command("Decide", { ...about, refer, overrules: false }));
  return h(
    "div.actions",
    h("button", { "data-key": "accept", onclick: accept }, "Accept"),
    decide("Overrule", ""),
  );
}

function overrule(about, advised) {
  const choice = (value, label) =>
    h(
      "label.choice.half",
      h("input", { type: "radio", name: "refer", value, required: true }),
      label,
    );
  ask({
    title: `Your decision on lesion ${about.lesion}`,
    body: h(
      "div.fields",
      choice("yes", "Refer"),
      choice("no", "Do not refer"),
      field("Reason", "reason", { tag: "textarea", required: true, maxlength: 4000 }),
    ),
    confirm: "Save decision",
    submit: (values) => {
      const refer = values.refer === "yes";
      return command("Decide", {
        ...about,
        refer,
        overrules: refer !== advised,
        reason: values.reason,
      });
    },
  });
}
