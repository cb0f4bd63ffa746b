// The kernel sends escaped HTML. This shows it, and sends back what was clicked.
const KEYS = { ArrowLeft: "previous", ArrowRight: "next" };

function render({ model, el }) {
  const find = ({ act, arg }) => el.querySelector(`[data-act="${act}"][data-arg="${arg}"]`);

  function draw() {
    const focused = el.contains(document.activeElement) && { ...document.activeElement.dataset };
    const folds = new Map([...el.querySelectorAll("details[data-key]")].map((fold) => [fold.dataset.key, fold.open]));
    el.innerHTML = model.get("html");
    for (const fold of el.querySelectorAll("details[data-key]")) fold.open = folds.get(fold.dataset.key) ?? fold.open;
    if (el.matches(".nbx-reveal .nbx-repair")) el.scrollIntoView({ block: "nearest" });
    if (focused) (find(focused) ?? el.querySelector("[data-steps]"))?.focus({ preventScroll: true });
  }

  async function copy(button) {
    const code = button.parentElement.querySelector("pre");
    getSelection().selectAllChildren(code); // where the clipboard is closed to pages, Ctrl + C then works
    if (!navigator.clipboard) return;
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  }

  el.onclick = ({ target }) => {
    if (target.matches("[data-copy]")) return copy(target);
    const source = target.closest("[data-act]");
    if (!source) return;
    // A repair shows below all the findings, which may be out of sight.
    el.closest(".nbh-explorer").classList.toggle("nbx-reveal", source.dataset.act === "fix");
    model.send({ act: source.dataset.act, arg: Number(source.dataset.arg) });
  };
  el.onkeydown = (event) => {
    const steps = KEYS[event.key] && event.target.closest("[data-steps]");
    if (steps) model.send({ act: KEYS[event.key], arg: 0 });
    // The notebook would take these keys to edit the cell.
    if (steps || (event.key === "Enter" && !event.shiftKey)) event.stopPropagation();
  };
  el.dataset.lmSuppressShortcuts = "true";
  model.on("change:html", draw);
  draw();
  return () => model.off("change:html", draw);
}

export default { render };
