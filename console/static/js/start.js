// Between exams: how the last one ended, and the form that starts the next.

import { command, get, station } from "./api.js";
import { $, action, h, show } from "./dom.js";
import {
  Draft,
  ask,
  forgetDrafts,
  operatorField,
  patientFields,
  patientFrom,
  setValues,
} from "./forms.js";
import { count, isolated, patientFacts, patientName } from "./words.js";

const form = $("start");
const draft = new Draft(form);
const PICKED = "draft picked";

show($("start-fields"), operatorField("Operator", "operator"), patientFields());
$("worklist").hidden = !station.worklist;
$("worklist").onclick = action(async () => pick(await get("worklist")));

form.onsubmit = action(async () => {
  await draft.submit((values) => {
    const patient = patientFrom(values, JSON.parse(sessionStorage.getItem(PICKED)));
    return command("StartExam", { operator: values.operator, patient });
  });
  forgetDrafts();
});

export function showStart(last) {
  draft.openFor(last?.id);
  form.elements.operator.value ||= sessionStorage.getItem("operator") ?? "";
  $("last-exam").hidden = !last;
  if (!last) return;
  const captures = count(last.lesions.flatMap((lesion) => lesion.captures).length, "capture");
  show(
    $("last-exam"),
    last.settled
      ? `The last exam is saved, with ${captures}. `
      : "The last exam is still being scored and saved. ",
    h("a", { href: `#/review/${last.id}` }, "Open it"),
  );
}

function pick(patients) {
  const choose = (patient) => {
    const { id, name, birth_date, sex } = patient;
    setValues(form, { patient_id: id, patient_name: name, birth_date, sex });
    sessionStorage.setItem(PICKED, JSON.stringify(patient));
    draft.save();
    dialog.close();
  };
  const rows = patients.map((patient) =>
    h(
      "button",
      { type: "button", onclick: () => choose(patient) },
      h("strong", h("bdi", patientName(patient))),
      h(
        "small",
        patientFacts(patient),
        patient.accession && ` · accession ${isolated(patient.accession)}`,
      ),
    ),
  );
  const body = rows.length
    ? h("div.patients.stack.scroll", rows)
    : h("p.empty", "Nobody is on the worklist.");
  const dialog = ask({ title: "Worklist", body });
}
