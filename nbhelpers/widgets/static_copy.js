// The kernel cannot keep a static copy right by itself: its updates miss a notebook whose tab was closed and reopened,
// come too late for a quick save, and have no output to go to if the widget is in a box. So in JupyterLab and
// Notebook 7, each save first asks the notebook's widgets for their copies.
const WIDGET_VIEW = "application/vnd.jupyter.widget-view+json";
const SAVE_WAITS_AT_MOST = 2000; // ms; a busy kernel may not answer

// The copies of a cell's boxed widgets share one last output, because JupyterLab can add an output only at the end.
// It shows where they are not live, and then hides "model not found".
const BOXED_STYLE = `<style>
.jp-OutputArea:has(.widget-container .nbh-live, .widget-output .nbh-live) > .jp-OutputArea-child:has(.nbh-boxed),
.jp-OutputArea:has(.nbh-boxed) > .jp-OutputArea-child:has(> .jupyter-widgets):not(:has(> .jupyter-widgets *))
{display: none}
</style>`;

function refreshCopiesOnSave({ widget_manager: manager }) {
  const { context } = manager;
  if (!context?.model?.cells || context.nbhelpersRefreshesCopies) return;
  context.nbhelpersRefreshesCopies = true;
  const save = context.save.bind(context); // wrapped, because the signal for a save cannot make it wait
  context.save = async (...options) => {
    const refreshes = [...context.model.cells].map(({ outputs }) => outputs && refreshCopies(manager, outputs));
    await Promise.race([Promise.allSettled(refreshes), new Promise((done) => setTimeout(done, SAVE_WAITS_AT_MOST))]);
    return save(...options);
  };
}

/** Bring the copies among one cell's outputs up to date. */
async function refreshCopies(manager, outputs) {
  const list = () => Array.from({ length: outputs.length }, (_, at) => outputs.get(at));
  const hasClass = (output, name) => String(output?.data["text/html"]).startsWith(`<div class="${name}">`);
  const write = (at, data) => {
    const output = { output_type: "display_data", data, metadata: {} };
    if (at < 0) outputs.add(output);
    else if (outputs.get(at).data["text/html"] !== data["text/html"]) outputs.set(at, output);
  };
  const boxed = [];
  for (const output of list()) {
    const copies = await Promise.all((await widgetsShownBy(manager, output)).map(askForCopy));
    if (!copies.length) continue;
    const at = list().indexOf(output);
    if (at < 0) return; // the cell has been run again meanwhile
    if (!hasClass(list()[at + 1], "nbh-saved")) boxed.push(...copies);
    else write(at + 1, copies[0].bundle);
  }
  if (!boxed.length) return;
  write(list().findIndex((output) => hasClass(output, "nbh-boxed")), {
    ...boxed[0].bundle,
    "text/plain": boxed.map(({ bundle }) => bundle["text/plain"]).join("\n"),
    "text/html": `<div class="nbh-boxed">${BOXED_STYLE}${boxed.map(({ html }) => html).join("")}</div>`,
  });
}

/** The models of our live widgets in an output, at any depth of boxes, tabs and Output widgets. */
async function widgetsShownBy(manager, { data }) {
  const within = async (widget) => {
    if (widget.has("_copy_request")) return widget.comm_live ? [widget] : [];
    const children = Array.from(widget.get("children") ?? [], within);
    const outputs = Array.from(widget.get("outputs") ?? [], (output) => widgetsShownBy(manager, output));
    return (await Promise.all([...children, ...outputs])).flat();
  };
  const id = data?.[WIDGET_VIEW]?.model_id;
  return id && manager.has_model(id) ? within(await manager.get_model(id)) : [];
}

/** `StaticCopy.serve` answers. A view sends what the user has changed when it sees the request, and so before it. */
function askForCopy(widget) {
  return new Promise((done) => {
    widget.once("change:_copy_answer", (_, answer) => done(answer));
    widget.set("_copy_request", String(Math.random()));
    widget.save_changes();
  });
}
