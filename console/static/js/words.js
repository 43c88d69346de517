// Numbers, dates and people as text. The wording of findings comes from the server.

const DAY = { day: "numeric", month: "short", year: "numeric" };
const CLOCK = { hour: "2-digit", minute: "2-digit" };

export const day = (ns) => new Date(ns / 1e6).toLocaleDateString("en-GB", DAY);
export const moment = (ns) => new Date(ns / 1e6).toLocaleString("en-GB", { ...DAY, ...CLOCK });
export const birthday = (iso) =>
  new Date(iso).toLocaleDateString("en-GB", { ...DAY, timeZone: "UTC" });
export const count = (n, noun) => `${n.toLocaleString("en-GB")} ${noun}${n === 1 ? "" : "s"}`;
export const atLeast = (seen) => (seen === false ? "≥ " : "");
export const signed = (entry) => `${isolated(entry.by)}, ${moment(entry.time_ns)}`;

/** Keeps a name written from right to left from reordering the words around it. */
export const isolated = (text) => `\u2068${text}\u2069`;

/** No model is certain, so none reads as 0% or 100%. */
export function percent(share) {
  return share < 0.01 ? "<1%" : share > 0.99 ? ">99%" : `${Math.round(share * 100)}%`;
}

export function modeName(mode) {
  if (/^\d/.test(mode)) return `${mode} nm`;
  return (
    { save: "SAVE", paper: "SAVE, as published" }[mode] ?? mode[0].toUpperCase() + mode.slice(1)
  );
}

export const renderingName = ({ mode, calibrated }) =>
  `${modeName(mode)} · estimated${calibrated ? "" : ", uncalibrated"}`;

export const captureName = ({ modality, number }) =>
  `${modality === "dermoscopy" ? "Picture" : "Scan"} ${number}`;

export const patientName = (patient) => patient.name || "Name not given";

export const patientFacts = (patient) =>
  [`ID ${isolated(patient.id)}`, patient.birth_date && `born ${birthday(patient.birth_date)}`]
    .filter(Boolean)
    .join(" · ");
