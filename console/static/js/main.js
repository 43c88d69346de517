// Joins the views to the live connection, and shows the one that the address names.

import { $ } from "./dom.js";
import { showExam } from "./exam.js";
import { showExams } from "./exams.js";
import { closeDialogs } from "./forms.js";
import "./keys.js";
import { Link } from "./link.js";
import * as live from "./live.js";
import { closeRecord, showRecord } from "./record.js";
import { showHealth, showLost, showPatient, showSimulated } from "./shell.js";

let exam = null;
let simulated = false;
let storeChanges;

function route() {
  const [, page, id] = location.hash.match(/^#\/(review)(?:\/([\w-]+))?$/) ?? [];
  return { view: id ? "record" : page ? "exams" : "live", id };
}

function navigate() {
  const { view } = route();
  closeDialogs();
  closeRecord();
  for (const name of ["live", "exams", "record"]) $(name).hidden = name !== view;
  $("to-live").ariaCurrent = view === "live" ? "page" : null;
  $("to-review").ariaCurrent = view === "live" ? null : "page";
  showPatient(null, "");
  showSimulated(false);
  showLiveHeader();
  readStore();
}

function readStore() {
  const { view, id } = route();
  if (view === "exams") showExams();
  if (view === "record") showRecord(id);
}

function showLiveHeader() {
  $("to-live").classList.toggle("in-progress", Boolean(exam));
  if (route().view !== "live") return;
  showPatient(exam, "No exam in progress");
  showSimulated(simulated || exam?.simulated);
}

const link = new Link({
  camera: live.showPicture,
  scored: live.showPicture,
  probe: live.showPicture,
  exam(packet) {
    exam = packet.exam?.ended_ns ? null : packet.exam;
    live.setSubject(exam);
    showExam(packet.exam);
    showLiveHeader();
  },
  status(status) {
    simulated = status.simulated;
    live.showStatus(status);
    showHealth(status.health, exam && { recording: exam.recording });
    showLiveHeader();
    if (storeChanges !== undefined && storeChanges !== status.store_changes) readStore();
    storeChanges = status.store_changes;
  },
  lost({ refused }) {
    live.showLost();
    showLost(refused);
  },
});

addEventListener("hashchange", navigate);
navigate();
live.setUp((wishes) => link.wish(wishes));
