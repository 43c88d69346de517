// The captures of the lesion under the lens: taking them, looking at them, retaking or discarding them.

import { command, station } from "./api.js";
import { $, action, h, say, show, toast } from "./dom.js";
import { stateOf } from "./finding.js";
import { ask } from "./forms.js";
import { Pane } from "./pane.js";
import { load, thumbnail } from "./thumbnails.js";
import { captureName } from "./words.js";

const STREAMS = { dermoscopy: "frames", ultrasound: "images" };
const NOUNS = { dermoscopy: "picture", ultrasound: "scan" };

let exam = null;
let lesion = null;
/** The capture that the next one replaces. Choosing it takes nothing yet, so there is time to aim. */
let retaking = null;

for (const modality of Object.keys(STREAMS)) {
  $(`capture-${modality}`).onclick = action(() => capture(modality, retaking?.number));
}
$("keep").onclick = () => setRetaking(null);

export const focusShutter = () =>
  document.querySelector(".shutter button:enabled:not([hidden])")?.focus();

export async function retakeLast() {
  const last = lesion?.captures.at(-1);
  if (!last) throw new Error("There is no capture to retake.");
  await capture(last.modality, last.number);
}

async function capture(of, replaces) {
  const { number } = lesion;
  await command("TakeCapture", { exam, lesion: number, of, replaces });
  toast(`${replaces ? "Retook the" : "Took a"} ${NOUNS[of]} of lesion ${number}.`);
}

function setRetaking(capture) {
  retaking = capture;
  showShutter();
  focusShutter();
}

function showShutter() {
  for (const [modality, stream] of Object.entries(STREAMS)) {
    const button = $(`capture-${modality}`);
    button.hidden = retaking ? retaking.modality !== modality : !station.streams.includes(stream);
    button.disabled = !lesion;
    say(
      button,
      retaking ? `Retake ${captureName(retaking).toLowerCase()}` : `Capture ${NOUNS[modality]}`,
    );
  }
  $("capture-ultrasound").classList.toggle("primary", $("capture-dermoscopy").hidden);
  $("keep").hidden = !retaking;
}

export function showCaptures(examId, current) {
  if (exam !== examId || !current?.captures.some(({ number }) => number === retaking?.number))
    retaking = null;
  [exam, lesion] = [examId, current];
  showShutter();
  show($("captures"), lesion?.captures.map(tile));
}

function tile(each) {
  const unfit = stateOf(each, lesion.verdict) === "unfit";
  const state = !each.saved ? "saving…" : unfit ? "unfit" : "saved";
  return h(
    "button",
    {
      "data-key": each.number,
      "aria-label": `${captureName(each)}, ${state}`,
      onclick: () => inspect(each),
    },
    each.saved ? thumbnail("live", exam, each.number, captureName(each)) : h("div.pane.small"),
    h("span", captureName(each), h(`span.${unfit ? "problem" : "state"}`, ` ${state}`)),
  );
}

function inspect(each) {
  const isScan = each.modality === "ultrasound";
  const taken = new Pane(
    h(`div.pane.${isScan ? "probe" : ""}`),
    isScan ? "Ultrasound" : "White light",
  );
  const heat = isScan ? null : new Pane(h("div.pane"), "What drove the answer");
  const about = { exam, lesion: lesion.number, capture: each.number };
  ask({
    title: `${captureName(each)} of lesion ${lesion.number}`,
    body: h("div.pair", taken.element, heat?.element),
    other: { label: "Discard", submit: () => command("DiscardCapture", about) },
    confirm: "Retake",
    submit: () => setTimeout(setRetaking, 0, each), // Once the dialog has let go of the focus.
    size: "broad",
  });
  load(taken, exam, each.number, "plain", taken.width);
  if (heat) load(heat, exam, each.number, "heat", taken.width);
}
