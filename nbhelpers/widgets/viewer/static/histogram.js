import { clamp, follow, h, shortNumber } from "./dom.js";

const SVG = "http://www.w3.org/2000/svg";

/** Round numbers between two others, about five of them. */
function ticksBetween(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= 6.5);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
}

/** Counts on a log scale, since air would otherwise flatten everything else. */
function curve(counts) {
  const top = Math.log1p(Math.max(1, ...counts));
  const steps = counts.map((count, at) => `V${(1 - Math.log1p(count) / top).toFixed(3)}H${at + 1}`);
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", `0 0 ${counts.length} 1`);
  svg.setAttribute("preserveAspectRatio", "none");
  svg.appendChild(document.createElementNS(SVG, "path")).setAttribute("d", `M0 1${steps.join("")}V1Z`);
  return svg;
}

/** One volume's values, with the window and, for HU, the tissues marked. Dragging over it picks a window. */
export class Histogram {
  constructor(state, slot) {
    Object.assign(this, { state, slot });
    this.band = h("div", "nbv-window-band");
    this.element = h("div", "nbv-histogram", { role: "img", title: "Voxels by value, on a log scale. Drag to choose a window." });
    this.element.onpointerdown = (down) => down.button === 0 && this.drag(down);
  }

  prepare() {
    const { volumes, tissues } = this.state.scene;
    const { histogram, hu } = volumes[this.slot];
    Object.assign(this, { low: histogram.low, high: histogram.high });
    this.element.ariaLabel = `Histogram of the values from ${shortNumber(this.low)} to ${shortNumber(this.high)}`;
    const marks = Object.entries(hu ? tissues : {}).map(([name, range]) =>
      this.span(h("div", `nbv-tissue nbv-tissue-${name}`, { title: `${name}: ${range.join(" to ")} HU` }, h("span", "", {}, name)), ...range),
    );
    const ticks = ticksBetween(this.low, this.high)
      .filter((value) => Math.abs(this.share(value) - 0.5) < 0.48)
      .map((value) => {
        const kind = this.share(value) < 0.1 ? "nbv-tick nbv-tick-at-edge" : "nbv-tick";
        return this.span(h("span", kind, {}, shortNumber(value)), value, value);
      });
    this.element.replaceChildren(...marks, h("div", "nbv-plot", {}, curve(histogram.counts), this.band), ...ticks);
  }

  update() {
    const [width, level] = this.state.window(this.slot);
    this.span(this.band, level - width / 2, level + width / 2);
  }

  share(value) {
    return clamp((value - this.low) / (this.high - this.low), 0, 1);
  }

  span(element, from, to) {
    element.style.left = `${100 * this.share(from)}%`;
    element.style.width = `${100 * (this.share(to) - this.share(from))}%`;
    return element;
  }

  drag(down) {
    const box = this.element.getBoundingClientRect();
    const valueAt = (event) => this.low + clamp((event.clientX - box.left) / box.width, 0, 1) * (this.high - this.low);
    follow(this.element, down, (event) => {
      if (Math.abs(event.clientX - down.clientX) < 3) return;
      const [from, to] = [valueAt(down), valueAt(event)];
      this.state.setWindow(this.slot, Math.abs(to - from), (from + to) / 2);
    });
  }
}
