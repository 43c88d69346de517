// Fields, dialogs, and drafts that outlast a reload.

import { action, h } from "./dom.js";

export function field(
  label,
  name,
  { tag = "input", half = false, options = [], value, ...attributes } = {},
) {
  const choices = options.map(([key, text]) => h("option", { value: key }, text));
  const control = h(
    tag,
    { name, dir: "auto", maxlength: 200, "aria-label": label, ...attributes },
    choices,
  );
  if (value != null) control.value = value;
  return h(`label.field.${half ? "half" : ""}`, h("span", label), control);
}

/** The person at the console. Their name is offered again until the tab is closed. */
export function operatorField(label, name) {
  const onchange = ({ target }) => sessionStorage.setItem("operator", target.value);
  return field(label, name, {
    required: true,
    value: sessionStorage.getItem("operator"),
    onchange,
  });
}

export function patientFields(patient = {}) {
  const sexes = [
    ["", "Not stated"],
    ["F", "Female"],
    ["M", "Male"],
    ["O", "Other"],
  ];
  return [
    field("Patient ID", "patient_id", { required: true, value: patient.id }),
    field("Patient name", "patient_name", { value: patient.name }),
    field("Birth date", "birth_date", {
      type: "date",
      half: true,
      max: "9999-12-31",
      value: patient.birth_date,
    }),
    field("Sex", "sex", { tag: "select", half: true, options: sexes, value: patient.sex }),
  ];
}

/** A worklist's order stays with the patient it was for, and goes if the ID is changed. */
export function patientFrom(values, known) {
  const id = values.patient_id.trim();
  const typed = {
    id,
    name: values.patient_name,
    birth_date: values.birth_date || null,
    sex: values.sex || null,
  };
  return known?.id === id ? { ...known, ...typed } : typed;
}

export const valuesOf = (form) => Object.fromEntries(new FormData(form));

export function setValues(form, values) {
  for (const [name, value] of Object.entries(values)) form.elements[name].value = value ?? "";
}

/** What has been typed in a form, kept apart for each owner, such as a lesion. */
export class Draft {
  #form;
  #key;

  constructor(form) {
    this.#form = form;
    form.addEventListener("input", () => this.save());
  }

  #keyOf(owner) {
    return `draft ${this.#form.id} ${owner}`;
  }

  of(owner) {
    return JSON.parse(sessionStorage.getItem(this.#keyOf(owner))) ?? {};
  }

  openFor(owner) {
    const key = this.#keyOf(owner);
    if (key === this.#key) return;
    this.#key = key;
    this.#form.reset();
    setValues(this.#form, this.of(owner));
  }

  save() {
    sessionStorage.setItem(this.#key, JSON.stringify(valuesOf(this.#form)));
  }

  /** Empties the draft once `send` has taken it, even if another has been opened meanwhile. */
  async submit(send) {
    const key = this.#key;
    await send(valuesOf(this.#form));
    sessionStorage.removeItem(key);
    if (key === this.#key) this.#form.reset();
  }
}

export function forgetDrafts() {
  for (const key of Object.keys(sessionStorage))
    if (key.startsWith("draft ")) sessionStorage.removeItem(key);
}

/** A modal dialog. It stays open, and says why, if `submit` fails. `other` is a second button. */
export function ask({ title, body, confirm, submit, other, danger = false, size = "" }) {
  const problem = h("p.problem", { role: "alert" });
  const closing = (work) =>
    action(
      async () => {
        await work(valuesOf(form));
        dialog.close();
      },
      (text) => (problem.textContent = text),
    );
  const onsubmit = closing(submit);
  const buttons = h(
    "div.buttons",
    h("button", { type: "button", onclick: () => dialog.close() }, confirm ? "Cancel" : "Close"),
    other && h("button", { type: "button", onclick: closing(other.submit) }, other.label),
    confirm && h(`button.primary.${danger ? "danger" : ""}`, confirm),
  );
  const form = h("form", { autocomplete: "off", onsubmit }, h("h2", title), body, problem, buttons);
  const dialog = h(`dialog.${size}`, { "aria-label": title, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}
