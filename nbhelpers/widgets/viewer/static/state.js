import { clamp } from "./dom.js";

// Each message makes JupyterLab redraw its status bar, which delays the next slice, so changes wait for a pause.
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
    this.takesWheel = false; // until a picture is clicked, the wheel scrolls the notebook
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

  takeWheel(taken) {
    this.takesWheel = taken;
    this.onChange();
  }

  /** Ask Python for other axes, or another channel or item. */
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

  /** The planes on show for one volume. A single slice has only its own. */
  planesOf(slot) {
    const volume = this.scene.volumes[slot];
    if (!volume || volume.problem) return [];
    return volume.shape[0] === 1 ? ["axial"] : this.planes;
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

  /** The voxel under the crosshair in one volume. `Scene.voxel` in scene.py is the same, and explains it. */
  voxel(slot) {
    const { shape: grid, volumes } = this.scene;
    const chosen = this.get("_chosen_voxels")[slot];
    return this.get("position").map((at, axis) => {
      const size = volumes[slot].shape[axis];
      const fits = chosen && size > grid[axis] && rescale(chosen[axis], size, grid[axis]) === at;
      return fits && chosen[axis] < size ? chosen[axis] : rescale(at, grid[axis], size);
    });
  }

  /** Move the crosshair along some axes, given as {axis: index in the volume in `slot`}. */
  moveTo(slot, indices) {
    const { shape: grid, volumes } = this.scene;
    const { shape } = volumes[slot];
    const voxel = this.voxel(slot).map((at, axis) => clamp(indices[axis] ?? at, 0, shape[axis] - 1));
    const position = this.get("position").map((at, axis) =>
      axis in indices && shape[axis] > 1 ? rescale(voxel[axis], shape[axis], grid[axis]) : at,
    );
    this.set({ position, _chosen_voxels: [0, 1].map((each) => (each === slot ? voxel : null)) });
  }

  /** The volume that a step along `axis` moves through: this one, or the other if this has only one slice. */
  steppedSlot(slot, axis) {
    const { volumes } = this.scene;
    return [slot, 1 - slot].find((each) => volumes[each]?.shape[axis] > 1);
  }

  step(slot, axis, by) {
    const stepped = this.steppedSlot(slot, axis);
    if (stepped !== undefined) this.moveTo(stepped, { [axis]: this.voxel(stepped)[axis] + by });
  }

  resetView() {
    this.set({ zoom: 1, pan: [0, 0, 0] });
  }
}

function rescale(index, from, to) {
  return clamp(Math.floor(((2 * index + 1) * to) / (2 * from)), 0, to - 1);
}
