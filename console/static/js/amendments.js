// Changes to an exam that is over. Each is signed by whoever makes it.

import { command, station } from "./api.js";
import { h, toast } from "./dom.js";
import { ask, field, operatorField, patientFields, patientFrom } from "./forms.js";
import { moment, patientName } from "./words.js";

const signature = () => operatorField("Your name", "by");

export function correctPatient(exam) {
  ask({
    title: "Correct the patient",
    body: h("div.fields", patientFields(exam.patient), signature()),
    confirm: "Save correction",
    submit: (values) =>
      command("CorrectPatient", {
        exam: exam.id,
        by: values.by,
        patient: patientFrom(values, exam.patient),
      }),
  });
}

export function enterHistology(exam, { number, histology }) {
  const options = [
    ["", "Choose…"],
    ...Object.entries(station.classes),
    ["OTHER", "Something else"],
  ];
  ask({
    title: `Histology of lesion ${number}`,
    body: h(
      "div.fields",
      field("Diagnosis", "label", {
        tag: "select",
        required: true,
        options,
        value: histology?.label,
      }),
      field("Details", "text", { tag: "textarea", maxlength: 4000, value: histology?.text }),
      signature(),
    ),
    confirm: "Save histology",
    submit: (values) => command("EnterHistology", { exam: exam.id, lesion: number, ...values }),
  });
}

export function deleteExam(exam) {
  ask({
    title: "Delete this exam?",
    body: [
      h(
        "p",
        "Every picture and finding of ",
        h("strong", h("bdi", patientName(exam.patient))),
        ` from ${moment(exam.started_ns)} will be erased. This cannot be undone. Only who deleted it, and when, is kept.`,
      ),
      field("Type your name to confirm", "by", { required: true }),
    ],
    confirm: "Delete for good",
    danger: true,
    submit: async ({ by }) => {
      await command("DeleteExam", { exam: exam.id, by });
      location.hash = "#/review";
      toast("The exam was deleted.");
    },
  });
}
