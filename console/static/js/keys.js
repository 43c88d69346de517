// Capturing without a hand: keys, and foot pedals, which are keyboards with one key.

import { $, h, say, toast } from "./dom.js";
import { retakeLast } from "./exam.js";
import { ask } from "./forms.js";

const press = (id) => () => {
  if ($("exam").hidden || $(id).disabled) throw new Error("Start an exam and add a lesion first.");
  $(id).click();
};
const ACTIONS = {
  picture: { label: "Capture a picture", keys: ["c", " "], pedal: "F9", run: press("capture-dermoscopy") },
  scan: { label: "Capture a scan", keys: ["u"], pedal: "F10", run: press("capture-ultrasound") },
  retake: { label: "Retake the last capture", keys: ["r"], run: retakeLast },
};
const pedals = JSON.parse(localStorage.getItem("pedals")) ?? {};
const pedalOf = (name) => pedals[name] ?? ACTIONS[name].pedal;
const keyOf = ({ key = "" }) => (key.length === 1 ? key.toLowerCase() : key);
const keyName = (key) => (key === " " ? "Space" : key.length === 1 ? key.toUpperCase() : key);

// Space works the control that was tabbed to. After a click it must not press that button again.
let tabbing = false;
addEventListener("pointerdown", () => (tabbing = false));

addEventListener("keydown", async (event) => {
  const key = keyOf(event);
  tabbing ||= key === "Tab";
  if ($("live").hidden || document.querySelector("dialog") || event.ctrlKey || event.metaKey || event.altKey) return;
  const typing = event.target.matches("textarea, input:not([type=range], [type=radio], [type=checkbox])");
  const listing = event.target.matches("select") && tabbing;
  if ((typing || listing) && !/^F\d/.test(key)) return;
  if (tabbing && [" ", "Enter"].includes(key) && event.target !== document.body) return;
  const names = Object.keys(ACTIONS);
  const name = names.find((each) => pedalOf(each) === key) ?? names.find((each) => ACTIONS[each].keys.includes(key));
  if (!name) return;
  event.preventDefault();
  if (event.repeat) return; // A foot that stays down takes one capture.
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
      h("p.muted", "To set a pedal, choose its button here and then press the pedal. While you type, only function keys capture."),
    ],
  });

function keyRow([name, { label, keys }]) {
  const text = () => `Pedal: ${pedalOf(name) ? keyName(pedalOf(name)) : "none"}`;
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
      if (["Tab", "Escape"].includes(event.key)) return;
      event.preventDefault();
      pedals[name] = keyOf(event);
      localStorage.setItem("pedals", JSON.stringify(pedals));
      settle();
    };
  };
  return [h("span", `${label} `, keys.map((key) => h("kbd", keyName(key)))), button];
}
