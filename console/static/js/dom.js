// Builds elements. Text only ever becomes a text node, so nobody's name can become markup.

export const $ = (id) => document.getElementById(id);

/** `h("p.note.muted", {title: "…", onclick, "--x": "5%"}, ...children)`; the object is optional. */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  return fill(document.createElement(tag), classes, children);
}

export function svg(name, ...children) {
  const [tag, ...classes] = name.split(".");
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

function fill(element, classes, children) {
  element.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key.startsWith("--")) element.style.setProperty(key, value);
    else if (key.startsWith("aria-") || (value !== false && value != null))
      element.setAttribute(key, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter(Boolean);

/** Replaces what is in `parent`. A control with a `data-key` keeps the keyboard's focus. */
export function show(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...present(children));
  if (key) parent.querySelector(`[data-key="${key}"]`)?.focus({ preventScroll: true });
}

/** A screen reader repeats a live region whenever it is written to, so only changes are. */
export function say(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Wraps `render` so that it runs only for arguments that differ from the last. */
export function onChange(render) {
  let last;
  return (...values) => {
    const now = JSON.stringify(values);
    if (now === last) return;
    last = now;
    render(...values);
  };
}

let toastTimer;

export function toast(text, { bad = false } = {}) {
  $("toast").textContent = text;
  $("toast").classList.toggle("bad", bad);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => say($("toast"), ""), bad ? 7000 : 2500);
}

/** An event handler that ignores a second press while it works, and shows why it failed. */
export function action(work, complain = (text) => toast(text, { bad: true })) {
  return async (event) => {
    if (event.type === "submit") event.preventDefault();
    const control = event.submitter ?? event.currentTarget;
    if (control.ariaBusy === "true") return;
    control.ariaBusy = "true";
    try {
      await work(event);
    } catch (error) {
      complain(error.message);
    } finally {
      control.ariaBusy = "false";
    }
  };
}
