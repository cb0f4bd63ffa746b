import { h, setText, shortNumber } from "./dom.js";
import { Histogram } from "./histogram.js";
import { labelColour } from "./paint.js";
import { Pane } from "./pane.js";

const AXIS_ORDERS = {
  2: ["yx", "xy"],
  3: ["zyx", "xyz", "yxz", "zxy", "cyx", "yxc", "byx"],
  4: ["czyx", "cxyz", "cyxz", "zcyx", "zyxc", "xyzc", "bzyx", "bcyx", "byxc"],
  5: ["bczyx", "bcxyz", "bcyxz", "bzcyx", "bzyxc"],
};

/** Everything about one volume: its caption, planes, readout, histogram and notes. */
export class Column {
  constructor(state, frames, slot) {
    Object.assign(this, { state, slot });
    this.panes = [0, 1, 2].map((at) => new Pane(state, frames, slot, at === 0, () => this.updateReadout()));
    this.histogram = new Histogram(state, slot);
    this.header = h("div", "nbv-heading");
    this.problem = h("div", "nbv-problem");
    this.grid = h("div", "nbv-panes", {}, ...this.panes.map((pane) => pane.element), this.problem);
    [this.value, this.voxel, this.label] = ["value", "voxel", "label"].map((name) => h("span", `nbv-${name}`));
    this.notes = h("div", "nbv-notes");
    const readout = h("div", "nbv-readout", {}, h("div", "nbv-isolated", {}, this.value, this.voxel, this.label));
    this.element = h("div", "nbv-column", {}, this.header, this.grid, readout, this.histogram.element, this.notes);
  }

  get volume() {
    return this.state.scene.volumes[this.slot];
  }

  prepare() {
    const { volume } = this;
    this.element.hidden = !volume;
    if (!volume) return;
    const hadFocus = this.header.contains(document.activeElement);
    this.header.replaceChildren(
      h("strong", "nbv-caption", { title: volume.caption, hidden: !volume.caption }, volume.caption),
      h("span", "nbv-summary", {}, volume.summary),
      volume.axes ? this.axesChooser(volume.axes) : "",
    );
    if (hadFocus) this.header.querySelector("select")?.focus();
    this.problem.hidden = !volume.problem;
    this.grid.classList.toggle("nbv-blank", Boolean(volume.problem));
    setText(this.problem, volume.problem ?? "");
    this.notes.replaceChildren(...volume.notes.map((note) => h("div", "nbv-note", {}, note)));
    if (!volume.problem) this.histogram.prepare();
  }

  axesChooser(axes) {
    const orders = [...new Set([axes, ...AXIS_ORDERS[axes.length]])];
    const options = orders.map((value) => h("option", "", { value }, [...value].join(", ")));
    const onchange = () => this.state.choose(this.slot ? "compare_axes" : "axes", select.value);
    const select = h("select", "nbv-axes", { onchange, ariaLabel: "Assumed order of the axes" }, ...options);
    const title = "An array does not say which axis is which. z: slices, y: rows, x: columns, c: channels, b: batch.";
    return h("label", "nbv-assumption", { title }, "assumed", select);
  }

  /** Follow the settings. */
  arrange() {
    const { state } = this;
    const planes = state.planesOf(this.slot);
    this.grid.classList.toggle("nbv-three", planes.length === 3);
    this.panes.forEach((pane, at) => pane.arrange(planes[at]));
    this.histogram.element.hidden = !planes.length || !state.get("histogram");
    if (planes.length) this.histogram.update();
  }

  /** Follow the position, and the slices that have arrived. */
  update() {
    if (!this.volume) return;
    for (const pane of this.panes) if (pane.plane) pane.update();
    this.updateReadout();
  }

  /** The voxel under the pointer, or else under the crosshair. */
  updateReadout() {
    const { state, volume } = this;
    const panes = this.panes.filter((pane) => pane.plane);
    const voxel = panes.length && (panes.map((pane) => pane.hovered()).find(Boolean) ?? state.voxel(this.slot));
    const found = panes.map((pane) => pane.read(voxel)).find(Boolean);
    setText(this.value, found ? shortNumber(found.value, 7) + (volume.hu ? " HU" : "") : "");
    const names = found ? ["z", "y", "x"].map((name, axis) => `${name} ${voxel[axis]}`) : [];
    setText(this.voxel, names.slice(volume?.shape[0] === 1 ? 1 : 0).join(", "));
    this.label.toggleAttribute("hidden", !found?.label);
    if (!found?.label) return;
    const { ignored, colours } = state.scene;
    const isIgnored = found.label === ignored.label;
    setText(this.label, isIgnored ? "ignored" : `label ${found.label}`);
    this.label.style.setProperty("--nbv-swatch", `rgb(${isIgnored ? ignored.colour : labelColour(found.label, colours)})`);
  }

  dispose() {
    for (const pane of this.panes) pane.resizes.disconnect();
  }
}
