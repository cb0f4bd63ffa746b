/** Only these keys reach the notebook, where others would edit it: "d, d" deletes a cell and Shift + M merges two. */
function isForNotebook({ key, ctrlKey, metaKey, shiftKey }) {
  const command = ctrlKey || metaKey;
  return key === "Escape" || (key === "Enter" && (shiftKey || command)) || (key === "s" && command);
}

/** Drop what was typed but not applied, and give the keyboard to the cell, where the notebook's shortcuts work. */
function leaveWidget(control) {
  if (control.matches("input:is([type=number], [type=text], [type=search], :not([type]))")) {
    control.value = control.defaultValue;
  }
  control.closest(".jp-Cell")?.focus({ preventScroll: true });
  control.blur(); // for front ends with other cells
}

if (!window.nbhelpersHandlesKeys) {
  window.nbhelpersHandlesKeys = true;
  const onKey = (event) => {
    if (!event.target.closest?.(".nbh-explorer, .nbh-viewer")) return;
    // Notebook 7 takes its shortcuts before a key reaches the widget, unless the focused element has this attribute.
    event.target.toggleAttribute("data-lm-suppress-shortcuts", !isForNotebook(event));
    if (event.key === "Escape") leaveWidget(event.target);
  };
  window.addEventListener("keydown", onKey, { capture: true });
}
