import { clamp } from "./dom.js";

// Each message makes JupyterLab redraw its status, which delays the next slice. So changes are sent once the user pauses.
const SYNC_PAUSE = 200; // ms
const SYNC_AT_LEAST_EVERY = 1000;

/**
 * The controls' values, and the arithmetic that links planes and volumes.
 *
 * Only the kernel writes to the model. The user's changes are shown at once, sent as requests, and forgotten when the
 * kernel has applied them. If both sides wrote, updates that crossed in transit would leave them disagreeing for good.
 */
export class State {
  constructor(model, onChange) {
    Object.assign(this, { model, onChange });
    this.unsent = {};
    this.requests = []; // sent but not yet applied, oldest first
    this.active = 0; // the volume whose window the toolbar edits
  }

  get(name) {
    if (name in this.unsent) return this.unsent[name];
    const request = this.requests.findLast(({ changes }) => name in changes);
    return request ? request.changes[name] : this.model.get(name);
  }

  set(changes) {
    Object.assign(this.unsent, changes);
    this.onChange();
    this.syncBy ??= performance.now() + SYNC_AT_LEAST_EVERY;
    if (performance.now() > this.syncBy) this.send(false);
    clearTimeout(this.pause);
    this.pause = setTimeout(() => this.sync(), SYNC_PAUSE);
  }

  /** Send the user's changes without waiting for a pause. */
  sync() {
    if (this.pause) this.send(true);
    this.cancelSync();
  }

  cancelSync() {
    clearTimeout(this.pause);
    this.pause = null;
  }

  send(paused) {
    const request = { id: String(Math.random()), changes: this.unsent, paused };
    this.requests.push(request);
    this.unsent = {};
    this.syncBy = null;
    this.model.send(request);
  }

  /** Forget the requests that the kernel has applied. */
  acknowledge() {
    this.requests.splice(0, 1 + this.requests.findIndex(({ id }) => id === this.model.get("_applied")));
  }

  /** Ask Python to read the array differently. */
  choose(name, value) {
    this.sync();
    this.model.send({ choose: name, value });
  }

  get scene() {
    return this.get("_description");
  }

  get flat() {
    return this.scene.shape[0] === 1;
  }

  /** The planes on show, the large one first. */
  get planes() {
    const main = this.get("plane");
    if (this.get("compact") || this.flat) return [main];
    return [main, ...Object.keys(this.scene.planes).filter((plane) => plane !== main)];
  }

  windowName(slot) {
    return slot === 1 && this.get("compare_window") ? "compare_window" : "window";
  }

  window(slot) {
    return this.get(this.windowName(slot));
  }

  setWindow(slot, width, level) {
    const unit = this.scene.volumes[slot].exact ? 10 ** Math.floor(Math.log10(width) - 2) : 1;
    const tidy = (value) => Number((Math.round(value / unit) * unit).toPrecision(15));
    const window = [Math.max(tidy(width), unit), tidy(level)];
    if (window[0] > 0 && window.every(Number.isFinite)) this.set({ [this.windowName(slot)]: window });
  }

  /** The crosshair's voxel in a volume: as far along each axis as it is in the primary volume. */
  voxel(slot) {
    const { shape, volumes } = this.scene;
    return this.get("position").map((at, axis) => rescale(at, shape[axis], volumes[slot].shape[axis]));
  }

  /** Move the crosshair along some axes, given as {axis: index in the volume in `slot`}. */
  moveTo(slot, indices) {
    const { shape, volumes } = this.scene;
    const position = this.get("position").map((at, axis) =>
      axis in indices ? rescale(indices[axis], volumes[slot].shape[axis], shape[axis]) : at,
    );
    this.set({ position });
  }

  /** Step by whole slices of this volume, or of the primary volume where those are thicker. */
  step(slot, axis, by) {
    const { shape, volumes } = this.scene;
    if (volumes[slot].shape[axis] <= shape[axis]) return this.moveTo(slot, { [axis]: this.voxel(slot)[axis] + by });
    const position = [...this.get("position")];
    position[axis] = clamp(position[axis] + by, 0, shape[axis] - 1);
    this.set({ position });
  }

  resetView() {
    this.set({ zoom: 1, pan: [0, 0, 0] });
  }
}

function rescale(index, from, to) {
  return clamp(Math.floor(((2 * index + 1) * to) / (2 * from)), 0, to - 1);
}
