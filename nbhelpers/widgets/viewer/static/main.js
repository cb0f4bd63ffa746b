import { Column } from "./column.js";
import { changeDetector, h, setText } from "./dom.js";
import { Frames } from "./frames.js";
import { State } from "./state.js";
import { Toolbar } from "./toolbar.js";

const PUSHED = ["_axial", "_coronal", "_sagittal"];
const SETTINGS = [
  "window", "compare_window", "plane", "zoom", "pan", "mask_opacity", "compact", "crosshair", "histogram", "error",
];
const WATCHED = [...PUSHED, ...SETTINGS, "_description", "position", "_chosen_voxels", "_applied"];

class Viewer {
  constructor(model) {
    const state = (this.state = new State(model, () => this.invalidate()));
    this.frames = new Frames(state);
    this.settingsChanged = changeDetector();
    this.toolbar = new Toolbar(state);
    this.columns = [0, 1].map((slot) => new Column(state, this.frames, slot));
    this.error = h("button", "nbv-error", { type: "button", title: "Dismiss", onclick: () => state.set({ error: "" }) });
    const alert = h("div", "nbv-alert", { role: "alert" }, this.error);
    const columns = h("div", "nbv-columns", {}, ...this.columns.map((column) => column.element));
    this.element = h("div", "nbh-viewer nbh-live", {}, this.toolbar.element, this.toolbar.help, alert, columns);
    this.element.onkeydown = (event) => {
      if (isForNotebook(event)) state.sync();
      else event.stopPropagation();
    };
    this.element.addEventListener("focusout", ({ relatedTarget }) => {
      state.sync(); // the user may be about to run a cell
      if (!this.element.contains(relatedTarget)) state.takeWheel(false);
    });
    // A click elsewhere in the same cell leaves the focus where it was.
    this.onAnyPress = (event) => event.composedPath().includes(this.element) || state.takeWheel(false);
    document.addEventListener("pointerdown", this.onAnyPress, true);
    for (const type of ["pointerenter", "focusin"]) this.element.addEventListener(type, () => this.invalidate());
  }

  /** Redraw in a microtask, which is sooner than the next animation frame and still merges many changes. */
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
    this.element.classList.toggle("nbv-pair", volumes.length === 2);
    for (const column of this.columns) column.prepare();
  }

  arrange() {
    const { state } = this;
    this.element.classList.toggle("nbv-compact", state.get("compact"));
    this.element.classList.toggle("nbv-takes-wheel", state.takesWheel);
    for (const column of this.columns) column.arrange();
    this.toolbar.update();
    setText(this.error, state.get("error"));
  }

  update() {
    const { state, frames } = this;
    if (this.serial !== state.scene.serial) this.prepare();
    const pushed = PUSHED.flatMap((name) => state.get(name));
    for (const frame of pushed) if (!this.pushed?.includes(frame)) frames.add(frame);
    this.pushed = pushed;
    // A step to another slice changes no setting, and has to fit into one frame.
    if (this.settingsChanged(this.serial, state.takesWheel, ...SETTINGS.map((name) => state.get(name)))) this.arrange();
    for (const column of this.columns) column.update();
    if (this.cachedBytes !== frames.bytes) this.element.dataset.cachedBytes = this.cachedBytes = frames.bytes;
    // In the explorer most volumes are only glanced at, and fetching their neighbours would slow each step.
    frames.prefetches = !state.get("compact") || this.element.matches(":hover, :focus-within");
    frames.fetch();
  }

  dispose() {
    this.state.cancelSync(); // a closed widget cannot send
    document.removeEventListener("pointerdown", this.onAnyPress, true);
    this.frames.close();
    for (const column of this.columns) column.dispose();
  }
}

function render({ model, el }) {
  const viewer = new Viewer(model);
  const listeners = WATCHED.map((name) => [`change:${name}`, () => viewer.invalidate()]);
  listeners.push(
    ["change:_applied", () => viewer.state.acknowledge()],
    ["change:_copy_request", () => viewer.state.sync()],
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

function initialize({ model }) {
  recoverFromMissedStart(model);
  refreshCopiesOnSave(model); // for explorers too, each of which holds a viewer
}

export default { initialize, render };
