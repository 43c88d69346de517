// Plays one lesion's pictures: its captures and, if there is one, its continuous recording.

import { decode, get, getPicture } from "./api.js";
import { $, h, say, show } from "./dom.js";
import { Pane } from "./pane.js";
import { Spectrum } from "./spectrum.js";
import { captureName, day, renderingName } from "./words.js";

const LONGEST_GAP_MS = 1000;
const STEADY_MS = 400;

const white = new Pane($("past-white"), "White light");
const other = new Pane($("past-other"));
const probe = new Pane($("past-probe"), "Ultrasound");
const spectrum = new Spectrum(white.picture);

/** `{exam, moments, beside, index, drawn}`. A picture that arrives for an earlier reel is dropped. */
let reel = null;
let playing = false;
let loading = Promise.resolve();

$("play").onclick = () => (playing ? seek(reel.index) : play());
$("back").onclick = () => seek(reel.index - 1);
$("forward").onclick = () => seek(reel.index + 1);
$("scrub").oninput = () => seek($("scrub").valueAsNumber);

export function unload(text = "") {
  reel = null;
  setPlaying(false);
  for (const pane of [white, other, probe]) pane.clear(text);
  for (const id of ["back", "play", "forward", "scrub"]) $(id).disabled = true;
  spectrum.setPicture(null, null);
  show($("marks"));
  say($("position"), "");
}

/** Opens at the picture that led the verdict. */
export async function load(exam, lesion, beside) {
  unload();
  const mine = (reel = { exam, moments: [], beside, index: 0, drawn: {} });
  const moments = await get(`exams/${exam}/moments/${lesion.number}`).catch((error) => error);
  if (reel !== mine) return;
  if (!moments.length) {
    arrange(new Set(["dermoscopy"]));
    return unload(moments.message ?? "Nothing was captured.");
  }
  let ms = 0;
  reel.moments = moments.map((moment, index) => {
    ms += index && Math.min((moment.at - moments[index - 1].at) / 1e6, LONGEST_GAP_MS);
    return { ...moment, ms };
  });
  for (const id of ["back", "play", "forward", "scrub"]) $(id).disabled = moments.length < 2;
  arrange(new Set(moments.map((moment) => moment.modality)));
  $("scrub").max = moments.length - 1;
  const mark = (index) => h("i", { "--x": `${(100 * index) / Math.max(moments.length - 1, 1)}%` });
  show(
    $("marks"),
    moments.map((moment, index) => moment.capture && mark(index)),
  );
  const lead = lesion.verdict?.lead ?? lesion.captures[0]?.number;
  seek(
    Math.max(
      moments.findIndex((moment) => moment.capture && moment.capture === lead),
      0,
    ),
  );
}

function arrange(modalities) {
  for (const element of [$("past-camera"), $("spectrum"), $("beside").parentElement])
    element.hidden = !modalities.has("dermoscopy");
  $("past-probe").hidden = !modalities.has("ultrasound");
}

/** What the second pane shows: `{mode}`, `{heat: true}` or `{visit}`. */
export function setBeside(beside) {
  if (!reel) return;
  reel.beside = beside;
  reel.drawn = {};
  if (reel.moments.length) moveTo(reel.index);
}

function seek(index) {
  setPlaying(false);
  moveTo(Math.min(Math.max(index, 0), reel.moments.length - 1));
}

function setPlaying(value) {
  playing = value;
  $("play").classList.toggle("playing", Boolean(value));
  $("play").ariaLabel = value ? "Pause" : "Play";
}

// By the clock: if pictures come slowly some are skipped, and the pace stays true.
async function play() {
  const { moments } = reel;
  const run = {};
  const began = performance.now() - (reel.index < moments.length - 1 ? moments[reel.index].ms : 0);
  setPlaying(run);
  while (playing === run) {
    const index = moments.findLastIndex((moment) => moment.ms <= performance.now() - began);
    if (index !== reel.index) await moveTo(index);
    if (index === moments.length - 1 && playing === run) setPlaying(false);
    await new Promise(requestAnimationFrame);
  }
}

function moveTo(index) {
  const { capture, modality, at } = reel.moments[index];
  const seconds = Math.floor((at - reel.moments[0].at) / 1e9);
  const clock = `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
  const name = capture ? captureName({ modality, number: capture }) : clock;
  $("scrub").value = reel.index = index;
  say(
    $("position"),
    ($("scrub").ariaValueText = `${name} · ${index + 1} of ${reel.moments.length}`),
  );
  // Each turn draws wherever the reel is by then, so scrubbing builds up no queue of pictures.
  return (loading = loading.then(
    () => reel && Promise.all([drawCamera(reel), drawProbe(reel), drawVisit(reel)]),
  ));
}

/** A device's latest picture at this point or, before its first, that one. */
function nearest({ moments, index }, modality) {
  const own = (moment) => moment.modality === modality;
  const latest = (test) =>
    moments.findLast((moment, at) => at <= index && own(moment) && test(moment));
  // Paused on a capture, the other device shows a capture too: what the verdict rests on.
  const taken = (moment) => own(moment) && moment.capture;
  const partner = !playing && moments[index].capture && (latest(taken) ?? moments.find(taken));
  // The detector may have skipped frames, and playing those too would make the outline flicker.
  const steady =
    playing && latest((moment) => moment.scored && moments[index].ms - moment.ms < STEADY_MS);
  return partner || steady || latest(() => true) || moments.find(own);
}

const queryOf = ({ capture, modality, at }) => (capture ? { capture } : { modality, at });
const titled = (title, { capture, modality }) =>
  capture
    ? `${title} · ${captureName({ modality, number: capture }).toLowerCase()}`
    : `${title} · recording`;

/** Fetches and decodes a picture if `slot` does not show it yet, and hands it to `draw`. */
async function update(mine, slot, pane, exam, query, draw) {
  const { drawn } = mine;
  const key = JSON.stringify([exam, query]);
  if (drawn[slot] === key) return;
  drawn[slot] = key;
  const isWanted = () => reel === mine && mine.drawn === drawn;
  try {
    const packet = await getPicture(exam, { ...query, width: Math.max(pane.width, 16) });
    const decoded = Object.entries(packet.files).map(async ([name, file]) => [
      name,
      await decode(file),
    ]);
    const bitmaps = Object.fromEntries(await Promise.all(decoded));
    if (isWanted()) draw(packet, bitmaps);
    for (const bitmap of Object.values(bitmaps)) bitmap.close();
  } catch (error) {
    if (!isWanted()) return;
    for (const each of pane === white && !mine.beside.visit ? [white, other] : [pane])
      each.clear(error.message);
  }
}

function drawCamera(mine) {
  const moment = nearest(mine, "dermoscopy");
  const { mode, heat } = mine.beside;
  if (!moment) return;
  return update(
    mine,
    "camera",
    white,
    mine.exam,
    { ...queryOf(moment), mode },
    (packet, bitmaps) => {
      white.title = titled("White light", moment);
      white.draw(packet, bitmaps.plain);
      spectrum.setPicture(mine.exam, queryOf(moment));
      if (mode) {
        other.title = renderingName(packet);
        other.draw(packet, bitmaps.enhanced);
      } else if (heat) {
        other.title = "What drove the answer";
        bitmaps.heat ? other.draw(packet, bitmaps.heat) : other.clear("This picture has no score.");
      }
    },
  );
}

function drawProbe(mine) {
  const moment = nearest(mine, "ultrasound");
  if (!moment) return;
  probe.title = titled("Ultrasound", moment);
  return update(mine, "probe", probe, mine.exam, queryOf(moment), (packet, { plain }) =>
    probe.draw(packet, plain),
  );
}

function drawVisit(mine) {
  const { visit } = mine.beside;
  if (!visit) return;
  const { verdict, captures } = visit.lesion;
  const capture = verdict?.lead ?? captures.find((each) => each.modality === "dermoscopy")?.number;
  other.title = `Earlier visit · ${day(visit.started_ns)}`;
  return update(mine, "visit", other, visit.exam, { capture }, (packet, { plain }) =>
    other.draw(packet, plain),
  );
}
