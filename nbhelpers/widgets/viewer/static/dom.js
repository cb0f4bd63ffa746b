/** Build an element. Strings among the children become text, never markup. */
export function h(tag, className, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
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
