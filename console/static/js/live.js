// The live view: both devices, the steadied reading and the guidance.

import { command, decode, station } from "./api.js";
import { $, action, h, onChange, say, show } from "./dom.js";
import { headline } from "./finding.js";
import { Pane } from "./pane.js";
import { modeName, percent, renderingName } from "./words.js";

const STALE_MS = 1500;
const CLEARED_MS = 6000;

const white = new Pane($("white"), "White light");
const enhanced = new Pane($("enhanced"), "SAVE");
const scored = new Pane($("scored"), "The frame last scored, with its outline");
const probe = new Pane($("probe"), "Ultrasound");
const channels = {
  camera: { panes: [white, enhanced], stream: "frames", lost: "No signal from the dermatoscope" },
  scored: { panes: [scored], stream: "detections", lost: "Not scoring" },
  probe: { panes: [probe], stream: "images", lost: "No signal from the probe" },
};
let subject = "null";
let lastMode;

export function setUp(wish) {
  const has = (stream) => station.streams.includes(stream);
  for (const id of ["camera", "guide"]) $(id).hidden = !has("frames");
  for (const id of ["scored", "reading"]) $(id).hidden = !has("detections");
  for (const id of ["layout", "outline"]) $(id).closest("label, fieldset").hidden = !has("frames");
  $("probe").hidden = !has("images");
  $("mode").parentElement.hidden = !has("frames") || !Object.keys(station.modes).length;
  show(
    $("mode"),
    Object.entries(station.modes).map(([value, title]) =>
      h("option", { value, title }, modeName(value)),
    ),
  );
  $("mode").onchange = action(() => command("SetMode", { mode: $("mode").value }));

  const askForPictures = () => {
    const widths = document.hidden
      ? {}
      : { camera: white.width, scored: scored.width, probe: probe.width };
    wish({ widths, always_outlined: $("outline").value === "always" });
  };
  const layouts = $("layout").querySelectorAll("input");
  const arrange = () => {
    $("camera").classList.toggle("slider", layouts[1].checked);
    $("camera").classList.toggle("bare", $("outline").value === "off");
    localStorage.setItem(
      "view",
      JSON.stringify({ slider: layouts[1].checked, outline: $("outline").value }),
    );
    askForPictures();
  };
  const view = JSON.parse(localStorage.getItem("view")) ?? { slider: false, outline: "auto" };
  layouts[Number(view.slider)].checked = true;
  $("outline").value = view.outline;
  $("layout").onchange = $("outline").onchange = arrange;
  $("wipe").oninput = ({ target }) => $("camera").style.setProperty("--wipe", `${target.value}%`);
  document.addEventListener("visibilitychange", askForPictures);
  const observer = new ResizeObserver(askForPictures);
  for (const pane of [white, probe])
    [pane.view, pane.picture].forEach((each) => observer.observe(each));
  arrange();
}

export async function showPicture(packet) {
  const channel = channels[packet.channel];
  const bitmaps = await Promise.all(Object.values(packet.files).map(decode));
  if (JSON.stringify(packet.subject) !== subject)
    return bitmaps.forEach((bitmap) => bitmap.close());
  channel.drawnAt = performance.now();
  bitmaps.forEach((bitmap, index) => channel.panes[index].draw(packet, bitmap));
  if (packet.channel === "probe") {
    probe.title = `Ultrasound${packet.frequency_mhz ? ` · ${Math.round(packet.frequency_mhz)} MHz` : ""}`;
  } else if (packet.channel === "camera") {
    $("enhanced").hidden = $("wipe").hidden = !packet.mode;
    if (packet.mode) enhanced.title = renderingName(packet);
    if (packet.mode !== lastMode) $("mode").value = lastMode = packet.mode;
  }
}

/** Nothing seen of one lesion or patient stays on the screen for the next. */
export function setSubject(exam) {
  const now = JSON.stringify(exam && { exam: exam.id, lesion: exam.current, capture: null });
  if (now === subject) return;
  subject = now;
  for (const { panes } of Object.values(channels)) panes.forEach((pane) => pane.clear());
  showReading(null, "Waiting for a frame.");
}

export function showStatus(status) {
  const levels = Object.fromEntries(status.health.map(({ name, level }) => [name, level]));
  for (const channel of Object.values(channels)) {
    const level = levels[channel.stream];
    if (level === "fault") withdraw(channel, channel.lost);
    else if (level === "idle") channel.panes.forEach((pane) => pane.clear("Waiting…"));
    else if (performance.now() - channel.drawnAt > STALE_MS)
      channel.panes.forEach((pane) => pane.clear());
  }
  const seeing = levels.frames === "good" && levels.detections === "good";
  const current = JSON.stringify(status.subject) === subject;
  showReading(
    current && seeing ? status.reading : null,
    seeing ? "Waiting for a frame." : "No frame is being scored.",
  );
  showQuality(status.quality);
}

export function showLost() {
  for (const channel of Object.values(channels)) withdraw(channel, "No connection");
  showReading(null, "No connection.");
  showQuality(null);
}

function withdraw(channel, text) {
  const recent = performance.now() - channel.drawnAt < CLEARED_MS;
  for (const pane of channel.panes)
    recent ? pane.markStale(text) : pane.clear(text, { stale: true });
}

const showReading = onChange((reading, why) => {
  const [name, share] = reading?.classes[0] ?? [];
  const scores = name && `Malignancy ${percent(reading.malignancy)} · ${name} ${percent(share)}`;
  const reason =
    reading?.status === "rejected" ? "The picture is not fit to be scored." : reading?.reason;
  show(
    $("reading"),
    h("p.eyebrow", "Live reading · a guide, not kept"),
    reading ? headline(reading) : h("p.headline.idle", "No reading"),
    h("p.muted", reading ? (reason ?? scores) : why),
  );
});

function showQuality(quality) {
  $("focus").value = quality?.sharpness ?? 0;
  $("glare").value = quality?.glare ?? 0;
  $("guidance").classList.toggle("advice", Boolean(quality?.problem));
  say($("guidance"), quality ? (quality.problem ?? "Sharp and clear: fit to capture.") : "");
}
