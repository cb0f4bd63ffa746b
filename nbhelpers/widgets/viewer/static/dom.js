/** Build an element. Strings among the children become text, never markup. */
export function h(tag, className, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

/** Change the text node that is there, since a new one would make the browser match its styles again. */
export function setText(element, text) {
  if (element.textContent === text) return;
  if (text && element.firstChild) element.firstChild.data = text;
  else element.textContent = text;
}

/** Returns a function that says whether its arguments differ from those of its last call. */
export function changeDetector() {
  let before;
  return (...values) => before !== (before = JSON.stringify(values));
}

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export const shortNumber = (value, digits = 5) =>
  Number.isInteger(value) && Math.abs(value) < 1e15 ? String(value) : String(Number(value.toPrecision(digits)));

/** Follow the pointer from a pointerdown event until it is released. */
export function follow(element, down, move, release = () => {}) {
  const done = new AbortController();
  element.setPointerCapture(down.pointerId);
  element.addEventListener("pointermove", move, { signal: done.signal });
  element.addEventListener("pointerup", release, { signal: done.signal });
  for (const type of ["pointerup", "pointercancel"]) {
    element.addEventListener(type, () => done.abort(), { signal: done.signal });
  }
}
