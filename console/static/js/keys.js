// Capturing without a hand: keys, and foot pedals, which are keyboards with one key.

import { retakeLast } from "./captures.js";
import { $, h, say, toast } from "./dom.js";
import { ask } from "./forms.js";

const BETWEEN_LETTERS_MS = 1000;

const press = (selector) => () => {
  const button = document.querySelector(`.shutter ${selector}:enabled:not([hidden])`);
  if (!button) throw new Error("There is nothing to capture: start an exam and add a lesion.");
  button.click();
};
// No letters: "Upper back", typed while no field has the focus, must not capture.
const ACTIONS = {
  picture: { label: "Capture a picture", keys: ["Space"], pedal: "F9", run: press(".primary") },
  scan: {
    label: "Capture a scan",
    keys: ["Shift+Space"],
    pedal: "F10",
    run: press("#capture-ultrasound"),
  },
  retake: { label: "Retake the last capture", keys: [], pedal: "F8", run: retakeLast },
};
const pedals = JSON.parse(localStorage.getItem("pedals")) ?? {};
const pedalOf = (name) => pedals[name] ?? ACTIONS[name].pedal;

function keyOf({ key = "", shiftKey }) {
  if (key === " ") return shiftKey ? "Shift+Space" : "Space";
  return key.length === 1 ? key.toUpperCase() : key;
}

// Space works the control that was tabbed to. After a click it must not press that button again.
let tabbing = false;
let strayLetterAt = -Infinity;
addEventListener("pointerdown", () => (tabbing = false));

addEventListener("keydown", async (event) => {
  const key = keyOf(event);
  tabbing ||= key === "Tab";
  if (
    $("live").hidden ||
    document.querySelector("dialog") ||
    event.ctrlKey ||
    event.metaKey ||
    event.altKey
  )
    return;
  const typing = event.target.matches(
    "textarea, input:not([type=range], [type=radio], [type=checkbox])",
  );
  const listing = event.target.matches("select") && tabbing;
  if ((typing || listing) && !/^F\d/.test(key)) return;
  if (tabbing && ["Space", "Enter"].includes(key) && event.target !== document.body) return;
  const names = Object.keys(ACTIONS);
  const name =
    names.find((each) => pedalOf(each) === key) ??
    names.find((each) => ACTIONS[each].keys.includes(key));
  if (!name && key.length === 1) strayLetterAt = event.timeStamp;
  if (!name) return;
  event.preventDefault();
  if (event.repeat) return; // A foot that stays down takes one capture.
  if (!/^F\d/.test(key) && event.timeStamp - strayLetterAt < BETWEEN_LETTERS_MS) return;
  try {
    await ACTIONS[name].run();
  } catch (error) {
    toast(error.message, { bad: true });
  }
});

$("keys").onclick = () =>
  ask({
    title: "Keys and foot pedals",
    body: [
      h("div.keys", Object.entries(ACTIONS).map(keyRow)),
      h(
        "p.muted",
        "To set a pedal, choose its button here and then press the pedal. While you type, only function keys capture.",
      ),
    ],
  });

function keyRow([name, { label, keys }]) {
  const text = () => `Pedal: ${pedalOf(name)}`;
  const button = h("button", { type: "button" }, text());
  const settle = () => {
    button.onkeydown = null;
    say(button, text());
  };
  button.onblur = settle;
  button.onclick = () => {
    button.focus();
    say(button, "Press it now…");
    button.onkeydown = (event) => {
      if (["Tab", "Escape", "Shift"].includes(event.key)) return;
      event.preventDefault();
      pedals[name] = keyOf(event);
      localStorage.setItem("pedals", JSON.stringify(pedals));
      settle();
    };
  };
  return [
    h(
      "span",
      `${label} `,
      keys.map((key) => h("kbd", key)),
    ),
    button,
  ];
}
