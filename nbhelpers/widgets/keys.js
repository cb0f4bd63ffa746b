/** Only these keys reach the notebook, where others would edit it: "d, d" deletes a cell and Shift + M merges two. */
function isForNotebook({ key, ctrlKey, metaKey, shiftKey }) {
  const command = ctrlKey || metaKey;
  return key === "Escape" || (key === "Enter" && (shiftKey || command)) || (key === "s" && command);
}

/** The notebook takes keys only while the cell itself has the focus. */
function leaveWidget(element) {
  element.blur();
  element.closest(".jp-Cell")?.focus({ preventScroll: true });
}

// Notebook 7 takes its shortcuts before a key reaches the widget, unless the focused element has this attribute.
if (!window.nbhelpersKeepsKeys) {
  window.nbhelpersKeepsKeys = true;
  const mark = (event) => {
    if (event.target.closest?.(".nbh-explorer, .nbh-viewer")) {
      event.target.toggleAttribute("data-lm-suppress-shortcuts", !isForNotebook(event));
      if (event.key === "Escape") setTimeout(leaveWidget, 0, event.target); // once the widget has seen the key
    }
  };
  window.addEventListener("keydown", mark, { capture: true });
}
