// The captures of the lesion under the lens: taking them, looking at them and retaking them.

import { command, getPicture } from "./api.js";
import { $, h, show, toast } from "./dom.js";
import { ask } from "./forms.js";
import { Pane } from "./pane.js";
import { thumbnail } from "./thumbnails.js";
import { captureName } from "./words.js";

export async function capture(exam, of, replaces = null) {
  await command("TakeCapture", { exam: exam.id, lesion: exam.current, of, replaces });
  toast(`${of === "dermoscopy" ? "Picture" : "Scan"} ${replaces ? "retaken" : "taken"} for lesion ${exam.current}.`);
}

export function showCaptures(exam, lesion) {
  const buttons = (lesion?.captures ?? []).map((each) => {
    const judged = lesion.verdict?.considered.includes(each.number);
    const unfit = judged && !lesion.verdict.rests_on.includes(each.number);
    const state = !each.saved ? "saving…" : unfit ? "unfit" : "saved";
    return h(
      "button",
      { "data-key": each.number, "aria-label": `${captureName(each)}, ${state}`, onclick: () => inspect(exam, each) },
      each.saved ? thumbnail("live", exam.id, each.number, captureName(each)) : h("div.pane.small"),
      h("span", captureName(each), h(`span.${unfit ? "problem" : "state"}`, ` ${state}`)),
    );
  });
  show($("captures"), buttons);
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
