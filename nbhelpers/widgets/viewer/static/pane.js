import { clamp, h, setText } from "./dom.js";
import { listen } from "./gestures.js";
import { paintGrey, paintLabels } from "./paint.js";

const SHARP_FROM = 8; // screen pixels to a voxel, from which voxels are drawn as squares

/** One plane of one volume. The canvas has one pixel for each voxel; CSS stretches, zooms and pans it. */
export class Pane {
  constructor(state, frames, slot, main, onHover) {
    Object.assign(this, { state, frames, slot, main, onHover });
    this.canvas = h("canvas", "", { tabIndex: 0, role: "img", width: 0, height: 0 });
    this.mask = h("canvas", "nbv-mask", { hidden: true, ariaHidden: true });
    this.crosshair = h("div", "nbv-crosshair");
    this.canvas.onfocus = () => (frames.browsing = this.plane); // so that the first step finds its slice fetched
    this.sheet = h("div", "nbv-sheet", {}, this.canvas, this.mask, this.crosshair);
    this.title = h("span", "nbv-plane-title");
    this.sides = ["left", "right", "top", "bottom"].map((side) => h("span", `nbv-side nbv-side-${side}`));
    this.hint = h("span", "nbv-hint", { ariaHidden: true });
    const waiting = h("span", "nbv-waiting", {}, "Waiting for the kernel");
    this.stage = h("div", "nbv-stage", {}, this.sheet, ...this.sides, waiting, this.hint);
    this.slider = h("input", "nbv-slice-slider", { type: "range", min: 0 });
    this.slider.oninput = () => {
      frames.browsing = this.plane;
      state.moveTo(slot, { [this.axes.through]: this.slider.valueAsNumber });
    };
    this.slider.onfocus = this.canvas.onfocus;
    const content = h("div", "nbv-isolated", {}, this.title, this.stage, this.slider);
    this.element = h("div", main ? "nbv-pane nbv-main" : "nbv-pane", {}, content);
    this.resizes = new ResizeObserver(([{ contentRect }]) => {
      this.stageSize = contentRect;
      if (this.plane) this.place();
    });
    this.resizes.observe(this.stage);
    listen(this);
  }

  get volume() {
    return this.state.scene.volumes[this.slot];
  }

  get axes() {
    return this.state.scene.planes[this.plane];
  }

  get count() {
    return this.volume.shape[this.axes.through];
  }

  get scrolls() {
    return this.state.steppedSlot(this.slot, this.axes.through) !== undefined;
  }

  /** z grows towards the head, which is drawn at the top. */
  get flipped() {
    return this.axes.down === 0;
  }

  step(by) {
    this.frames.browsing = this.plane;
    this.state.step(this.slot, this.axes.through, by);
  }

  /** Show `plane`, or nothing if it is undefined. */
  arrange(plane) {
    const contentKey = `${this.state.scene.serial}/${plane}`;
    if (contentKey !== this.contentKey) this.frame = this.painted = this.pointer = null;
    this.plane = plane;
    this.element.hidden = !plane;
    this.canvas.classList.toggle("nbh-slice", Boolean(plane));
    if (!plane) this.canvas.width = this.mask.width = 0;
    else if (contentKey !== this.contentKey) this.prepare();
    this.contentKey = contentKey;
    if (!plane) return;
    setText(this.hint, !this.scrolls ? "" : this.state.takesWheel ? "Esc to scroll the page" : "Click to scroll slices");
    this.crosshair.hidden = !this.state.get("crosshair") || this.state.planesOf(this.slot).length === 1;
    this.place();
  }

  update() {
    const index = this.state.voxel(this.slot)[this.axes.through];
    this.frame = this.frames.get(this.slot, this.plane, index) ?? this.frame;
    this.stage.classList.toggle("nbv-stale", this.frame?.index !== index);
    if (this.slider.valueAsNumber !== index) this.slider.value = index;
    if (this.frame) this.paint();
    this.placeCrosshair();
  }

  prepare() {
    const { axes, volume, plane } = this;
    this.image = new ImageData(volume.shape[axes.across], volume.shape[axes.down]);
    this.mask.hidden = !volume.masked;
    for (const canvas of volume.masked ? [this.canvas, this.mask] : [this.canvas]) {
      Object.assign(canvas, { width: this.image.width, height: this.image.height });
    }
    this.sides.forEach((side, at) => setText(side, volume.oriented ? axes.sides[at] : ""));
    this.slider.max = this.count - 1;
    this.element.classList.toggle("nbv-flat", this.count < 2);
    this.element.dataset.plane = this.canvas.dataset.plane = plane;
    delete this.canvas.dataset.index;
    this.name = `${volume.caption || (this.slot ? "Second volume" : "Volume")}: ${plane} slice`;
    this.slider.ariaLabel = this.canvas.ariaLabel = this.name;
    setText(this.title, "");
  }

  paint() {
    const { frame, state, image, volume } = this;
    const [window, opacity] = [state.window(this.slot), state.get("mask_opacity")];
    const before = this.painted?.frame === frame ? this.painted : {};
    this.painted = { frame, window: String(window), opacity };
    if (before.window !== this.painted.window) {
      paintGrey(image, frame.values, window, volume.exact);
      this.canvas.getContext("2d", { alpha: false }).putImageData(image, 0, 0);
    }
    if (frame.labels && before.opacity !== opacity) {
      paintLabels(image, frame.labels, state.scene, opacity);
      this.mask.getContext("2d").putImageData(image, 0, 0);
    }
    if (before.frame) return;
    this.canvas.dataset.index = frame.index;
    this.canvas.ariaLabel = `${this.name} ${frame.index} of ${this.count}`;
    // In a narrow pane, the count wraps out of sight as a whole.
    setText(this.title, this.count > 1 ? `${this.plane} ${frame.index} of\u00a0${this.count}` : "");
  }

  /** Fit the picture to the pane at its true aspect ratio, then zoom and pan it. */
  place() {
    if (!this.stageSize) return;
    const { axes, state, stageSize, volume: { shape, spacing } } = this;
    const extent = (axis) => shape[axis] * (spacing?.[axis] ?? 1);
    const scale = Math.min(stageSize.width / extent(axes.across), stageSize.height / extent(axes.down)) * state.get("zoom");
    const [width, height] = [extent(axes.across) * scale, extent(axes.down) * scale];
    const pan = state.get("pan");
    const left = stageSize.width / 2 - (0.5 + pan[axes.across]) * width;
    const top = stageSize.height / 2 - this.downwards(0.5 + pan[axes.down]) * height;
    this.box = { left, top, width, height };
    for (const [name, length] of Object.entries(this.box)) this.sheet.style[name] = `${length}px`;
    this.sheet.classList.toggle("nbv-sharp", width / shape[axes.across] >= SHARP_FROM);
    this.placeCrosshair();
  }

  /** It is moved by a transform, which needs neither layout nor paint. */
  placeCrosshair() {
    if (!this.box) return;
    const { axes, box } = this;
    const voxel = this.state.voxel(this.slot);
    const share = (axis) => (voxel[axis] + 0.5) / this.volume.shape[axis];
    const [x, y] = [box.width * share(axes.across), box.height * this.downwards(share(axes.down))].map(Math.floor);
    this.crosshair.style.transform = `translate(${x}px, ${y}px)`;
  }

  /** From a share of the vertical axis to a share of the picture's height. */
  downwards(share) {
    return this.flipped ? 1 - share : share;
  }

  /** The pointer's place as {axis: index}, which may lie outside the volume. */
  indicesAt({ clientX, clientY }) {
    const { axes, image } = this;
    const box = this.sheet.getBoundingClientRect();
    const row = Math.floor(((clientY - box.top) / box.height) * image.height);
    const column = Math.floor(((clientX - box.left) / box.width) * image.width);
    return { [axes.down]: this.flipped ? image.height - 1 - row : row, [axes.across]: column };
  }

  hover(event) {
    this.pointer = event && { clientX: event.clientX, clientY: event.clientY };
    this.onHover();
  }

  /** The voxel under the pointer in the slice on show, if there is one. */
  hovered() {
    if (!this.pointer || !this.frame) return null;
    const voxel = Object.assign([], this.indicesAt(this.pointer), { [this.axes.through]: this.frame.index });
    return voxel.every((at, axis) => at === clamp(at, 0, this.volume.shape[axis] - 1)) ? voxel : null;
  }

  /** The value and label of a voxel, if it lies in the slice on show. */
  read(voxel) {
    const { frame, axes, image } = this;
    if (!frame || frame.index !== voxel[axes.through]) return null;
    const row = this.flipped ? image.height - 1 - voxel[axes.down] : voxel[axes.down];
    const at = row * image.width + voxel[axes.across];
    return { value: frame.values[at], label: frame.labels?.[at] };
  }
}
