// The captures of the lesion under the lens: taking them, looking at them and retaking them.

import { command, getPicture } from "./api.js";
import { $, h, show, toast } from "./dom.js";
import { ask } from "./forms.js";
import { Pane } from "./pane.js";
import { captureName } from "./words.js";

let thumbnails = new Map();

export async function capture(exam, of, replaces = null) {
  await command("TakeCapture", { exam: exam.id, lesion: exam.current, of, replaces });
  toast(`${of === "dermoscopy" ? "Picture" : "Scan"} ${replaces ? "retaken" : "taken"} for lesion ${exam.current}.`);
}

export function showCaptures(exam, lesion) {
  const old = thumbnails;
  thumbnails = new Map();
  const buttons = (lesion?.captures ?? []).map((each) => {
    const judged = lesion.verdict?.considered.includes(each.number);
    const key = `${exam.id} ${each.number}`;
    const thumbnail = old.get(key) ?? { pane: new Pane(h("div.pane.small"), captureName(each)) };
    thumbnails.set(key, thumbnail);
    if (each.saved && !thumbnail.scored) load(thumbnail, exam, each);
    const unfit = judged && !lesion.verdict.rests_on.includes(each.number);
    const state = !each.saved ? "saving…" : unfit ? "unfit" : "saved";
    return h(
      "button",
      { "data-key": each.number, "aria-label": `${captureName(each)}, ${state}`, onclick: () => inspect(exam, each) },
      thumbnail.pane.element,
      h("span", captureName(each), h(`span.${unfit ? "problem" : "state"}`, ` ${state}`)),
    );
  });
  show($("captures"), buttons);
}

// Its outline comes later than the capture itself, so it is read again until that is there.
async function load(thumbnail, exam, { number, modality }) {
  thumbnail.pane.element.classList.toggle("probe", modality === "ultrasound");
  try {
    const packet = await getPicture(exam.id, { capture: number, width: 240 });
    if (thumbnail.scored) return;
    thumbnail.scored = packet.scored;
    await thumbnail.pane.drawFile(packet);
  } catch {
    thumbnail.pane.clear("Cannot be read");
  }
}

async function inspect(exam, each) {
  const isScan = each.modality === "ultrasound";
  const taken = new Pane(h(`div.pane.${isScan ? "probe" : ""}`), isScan ? "Ultrasound" : "White light");
  const heat = isScan ? null : new Pane(h("div.pane"), "What drove the answer");
  ask({
    title: `${captureName(each)} of lesion ${exam.current}`,
    body: [
      h("div.pair", taken.element, heat?.element),
      h("p.muted", "Retake puts what the device sees now in its place."),
    ],
    confirm: "Retake",
    submit: () => capture(exam, each.modality, each.number),
    size: "broad",
  });
  try {
    const packet = await getPicture(exam.id, { capture: each.number, width: taken.width });
    await taken.drawFile(packet);
    await (packet.files.heat ? heat.drawFile(packet, "heat") : heat?.clear("This picture has no score."));
  } catch (error) {
    taken.clear(error.message);
  }
}
