import { Column } from "./column.js";
import { h, setText } from "./dom.js";
import { Frames } from "./frames.js";
import { State } from "./state.js";
import { Toolbar } from "./toolbar.js";

const PUSHED = ["_axial", "_coronal", "_sagittal"];
const WATCHED = [
  ...PUSHED, "_description", "window", "compare_window", "plane", "position", "zoom", "pan",
  "mask_opacity", "compact", "crosshair", "histogram", "error", "_applied",
];

class Viewer {
  constructor(model) {
    const state = (this.state = new State(model, () => this.invalidate()));
    this.frames = new Frames(state);
    this.toolbar = new Toolbar(state);
    this.columns = [0, 1].map((slot) => new Column(state, this.frames, slot));
    this.error = h("div", "nbv-error", { role: "alert", title: "Click to dismiss" });
    this.error.onclick = () => state.set({ error: "" });
    const columns = h("div", "nbv-columns", {}, ...this.columns.map((column) => column.element));
    this.element = h("div", "nbh-viewer nbh-live", {}, this.toolbar.element, this.toolbar.help, this.error, columns);
    // Keep plain keys from the notebook, where "d, d" deletes the cell; Escape and Shift + Enter still reach it.
    this.element.onkeydown = (event) => {
      if (!(event.ctrlKey || event.metaKey || event.shiftKey || event.key === "Escape")) event.stopPropagation();
    };
    this.element.addEventListener("focusout", () => state.sync()); // the user may be about to run a cell
    this.element.onpointerenter = () => this.invalidate();
    for (const { element, slot } of this.columns) {
      for (const type of ["pointerdown", "focusin"]) element.addEventListener(type, () => this.activate(slot));
    }
  }

  activate(slot) {
    if (!this.state.scene.volumes[slot].problem) this.state.active = slot;
    this.invalidate();
  }

  /** Redraw once the current event is handled: sooner than the next frame, but once for many changes. */
  invalidate() {
    if (this.invalid) return;
    this.invalid = true;
    queueMicrotask(() => {
      this.invalid = false;
      if (!this.frames.closed) this.update();
    });
  }

  prepare() {
    const { state } = this;
    const { serial, volumes } = state.scene;
    this.serial = serial;
    this.frames.reset();
    state.active = Math.max(0, volumes.findIndex((volume) => !volume.problem));
    this.element.classList.toggle("nbv-pair", volumes.length === 2);
    for (const column of this.columns) column.prepare();
  }

  update() {
    const { state, frames } = this;
    if (this.serial !== state.scene.serial) this.prepare();
    const pushed = PUSHED.flatMap((name) => state.get(name));
    for (const frame of pushed) if (!this.pushed?.includes(frame)) frames.add(frame);
    this.pushed = pushed;
    this.element.classList.toggle("nbv-compact", state.get("compact"));
    for (const column of this.columns) column.update();
    this.toolbar.update();
    setText(this.error, state.get("error"));
    this.element.dataset.cachedBytes = frames.bytes;
    // In the explorer most volumes are only glanced at, and fetching their neighbours would slow each step.
    frames.looksAhead = !state.get("compact") || this.element.matches(":hover, :focus-within");
    frames.fetch();
  }

  dispose() {
    this.state.cancelSync(); // a closed widget cannot send
    this.frames.close();
    for (const column of this.columns) column.dispose();
  }
}

function render({ model, el }) {
  const viewer = new Viewer(model);
  const listeners = WATCHED.map((name) => [`change:${name}`, () => viewer.invalidate()]);
  listeners.push(
    ["change:_applied", () => viewer.state.acknowledge()],
    ["change:position", () => (viewer.frames.failed = false)],
    ["msg:custom", (message, buffers) => {
      viewer.frames.receive(message, buffers);
      viewer.invalidate();
    }],
  );
  for (const [event, listener] of listeners) model.on(event, listener);
  el.classList.add("nbv-host");
  el.append(viewer.element);
  viewer.update();
  return () => {
    for (const [event, listener] of listeners) model.off(event, listener);
    viewer.dispose();
  };
}

export default { render };
