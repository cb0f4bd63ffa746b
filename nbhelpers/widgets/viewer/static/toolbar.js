import { clamp, h, setText, shortNumber } from "./dom.js";
import { GESTURES } from "./gestures.js";

const field = (text, control) => h("label", "nbv-field", {}, h("span", "", {}, text), control);
const button = (text, title, onclick) => h("button", "", { type: "button", title, onclick }, text);
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

/** A field's `defaultValue` is the number in force, which Escape brings back. What is being typed stays. */
function showNumber(input, value, overwrite = input.value === input.defaultValue) {
  input.defaultValue = shortNumber(value);
  if (overwrite) input.value = input.defaultValue;
}

/** The preset, width and level of one volume's window, or of the window that both share. */
class WindowFields {
  constructor(state, slot) {
    Object.assign(this, { state, slot });
    this.side = h("span", "nbv-window-side");
    this.presets = h("select", "nbv-preset", { onchange: () => this.apply(this.offered[this.presets.value]) });
    const onchange = () => this.apply([this.width.valueAsNumber, this.level.valueAsNumber]);
    [this.width, this.level] = ["width", "level"].map((name) =>
      h("input", `nbv-${name}`, { type: "number", step: "any", title: `Window ${name}`, onchange }),
    );
    this.element = h("div", "nbv-fields", {}, this.side, this.presets, field("W", this.width), field("L", this.level));
  }

  apply(window) {
    const { state, slot } = this;
    if (window[0] > 0 && window.every(Number.isFinite)) state.set({ [state.windowName(slot)]: window });
    [this.width, this.level].forEach((input, at) => showNumber(input, state.window(slot)[at], true));
  }

  /** `separate` says that each volume has a window of its own. */
  update(separate) {
    const { state, slot } = this;
    const key = `${state.scene.serial}/${separate}`;
    if (key !== this.preparedFor) this.prepare(separate);
    this.preparedFor = key;
    const window = state.window(slot);
    const preset = Object.keys(this.offered).find((name) => String(this.offered[name]) === String(window)) ?? "";
    if (this.presets.value !== preset) this.presets.value = preset;
    showNumber(this.width, window[0]);
    showNumber(this.level, window[1]);
  }

  prepare(separate) {
    const { volumes, presets } = this.state.scene;
    const served = separate ? [volumes[this.slot]] : volumes.filter((volume) => !volume.problem);
    this.offered = served.some((volume) => volume.hu) ? presets : { "own range": served[0].ownWindow };
    const options = Object.keys(this.offered).map((name) => h("option", "", { value: name }, capitalised(name)));
    this.presets.replaceChildren(h("option", "", { value: "", hidden: true }, "Custom"), ...options);
    this.element.classList.toggle("nbv-exact", served[0].exact);
    const side = separate ? ["First", "Second"][this.slot] : "";
    setText(this.side, side);
    for (const [name, control] of Object.entries({ preset: this.presets, width: this.width, level: this.level })) {
      control.ariaLabel = side ? `${side} volume's window ${name}` : `Window ${name}`;
    }
  }
}

export class Toolbar {
  constructor(state) {
    this.state = state;
    const toggle = (text, title, name) => button(text, title, () => state.set({ [name]: !state.get(name) }));
    this.planes = Object.keys(state.scene.planes).map((plane) =>
      Object.assign(button(capitalised(plane), `Enlarge the ${plane} plane`, () => state.set({ plane })), { value: plane }),
    );
    this.three = toggle("All", "Show all three planes", "compact");
    this.crosshair = toggle("Crosshair", "Show the crosshair", "crosshair");
    this.histogram = toggle("Histogram", "Show the histogram", "histogram");
    this.zoom = button("", "Undo zoom and pan", () => state.resetView());
    this.windows = [0, 1].map((slot) => new WindowFields(state, slot));
    this.opacity = h("input", "nbv-opacity", { type: "range", min: 0, max: 1, step: 0.05 });
    this.opacity.oninput = () => state.set({ mask_opacity: this.opacity.valueAsNumber });
    this.choices = ["item", "channel"].map((name) => {
      const input = h("input", `nbv-${name}`, { type: "number", min: 0, name });
      input.onchange = () => {
        const { index, count } = state.scene[name];
        const wanted = input.value ? clamp(Math.round(input.valueAsNumber), 0, count - 1) : index;
        showNumber(input, wanted, true);
        state.choose(name, wanted);
      };
      return input;
    });
    this.help = h("dl", "nbv-help", { hidden: true },
      ...GESTURES.flatMap(([what, how]) => [h("dt", "", {}, what), h("dd", "", {}, how)]));
    const helpButton = button("?", "Mouse and keys", () => {
      this.help.hidden = !this.help.hidden;
      helpButton.ariaPressed = !this.help.hidden;
    });
    Object.assign(helpButton, { ariaLabel: helpButton.title, ariaPressed: false });
    this.zoom.ariaLabel = this.zoom.title;
    this.planeGroup = h("div", "nbv-group", {}, ...this.planes, this.three);
    this.element = h("div", "nbv-toolbar", {},
      this.planeGroup,
      this.windows[0].element,
      field("Mask", this.opacity),
      ...this.choices.map((input) => field(capitalised(input.name), input)),
      h("div", "nbv-group nbv-extras", {}, this.zoom, this.crosshair, this.histogram, helpButton));
  }

  update() {
    const { state } = this;
    const { volumes } = state.scene;
    this.element.hidden = volumes.every((volume) => volume.problem);
    if (this.element.hidden) return;
    const single = state.planes.length === 1;
    this.planeGroup.hidden = state.flat;
    for (const plane of this.planes) plane.ariaPressed = plane.value === state.get("plane");
    this.three.ariaPressed = !single;
    Object.assign(this.crosshair, { hidden: single, ariaPressed: state.get("crosshair") });
    this.histogram.ariaPressed = state.get("histogram");
    this.zoom.hidden = state.get("zoom") === 1 && !state.get("pan").some(Boolean);
    if (!this.zoom.hidden) this.zoom.textContent = `${Math.round(100 * state.get("zoom"))}%`;
    this.opacity.value = state.get("mask_opacity");
    this.opacity.parentElement.hidden = !volumes.some((volume) => volume.masked);
    for (const input of this.choices) {
      const { index, count } = state.scene[input.name];
      Object.assign(input, { max: count - 1, title: `From 0 to ${count - 1}` });
      input.parentElement.hidden = count < 2;
      showNumber(input, index);
    }
    const [first, second] = this.windows;
    const separate = Boolean(state.get("compare_window")) && volumes.length === 2;
    first.update(separate);
    if (!separate) return second.element.remove();
    if (!second.element.parentElement) first.element.after(second.element);
    second.update(separate);
  }
}
