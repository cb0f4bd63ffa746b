import { h, shortNumber } from "./dom.js";
import { GESTURES } from "./gestures.js";

const field = (text, control) => h("label", "nbv-field", {}, h("span", "", {}, text), control);
const button = (text, title, onclick) => h("button", "", { type: "button", title, onclick }, text);
const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

/** Do not overwrite what the user is typing. */
function showNumber(input, value) {
  if (!input.matches(":focus") && input.value !== shortNumber(value)) input.value = shortNumber(value);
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
    this.presets = h("select", "nbv-preset", { ariaLabel: "Window preset", onchange: () => this.applyPreset() });
    [this.width, this.level] = ["width", "level"].map((name) =>
      h("input", `nbv-${name}`, { type: "number", step: "any", title: `Window ${name}`, onchange: () => this.applyNumbers() }),
    );
    this.opacity = h("input", "nbv-opacity", { type: "range", min: 0, max: 1, step: 0.05 });
    this.opacity.oninput = () => state.set({ mask_opacity: this.opacity.valueAsNumber });
    this.choices = ["item", "channel"].map((name) => {
      const input = h("input", `nbv-${name}`, { type: "number", min: 0, name });
      input.onchange = () => state.choose(name, input.valueAsNumber);
      return input;
    });
    this.help = h("dl", "nbv-help", { hidden: true },
      ...GESTURES.flatMap(([what, how]) => [h("dt", "", {}, what), h("dd", "", {}, how)]));
    const helpButton = button("?", "Mouse and keys", () => {
      this.help.hidden = !this.help.hidden;
      helpButton.ariaPressed = !this.help.hidden;
    });
    this.planeGroup = h("div", "nbv-group", {}, ...this.planes, this.three);
    this.element = h("div", "nbv-toolbar", {},
      this.planeGroup,
      h("div", "nbv-fields", {}, this.presets, field("W", this.width), field("L", this.level)),
      field("Mask", this.opacity),
      ...this.choices.map((input) => field(capitalised(input.name), input)),
      h("div", "nbv-group nbv-extras", {}, this.zoom, this.crosshair, this.histogram, helpButton));
  }

  /** The windows on offer for the active volume, by name. */
  get windows() {
    const { scene, active } = this.state;
    const { hu, ownWindow } = scene.volumes[active];
    return hu ? scene.presets : { "own range": ownWindow };
  }

  applyPreset() {
    const { state } = this;
    state.set({ [state.windowName(state.active)]: this.windows[this.presets.value] });
  }

  applyNumbers() {
    const { state } = this;
    const window = [this.width.valueAsNumber, this.level.valueAsNumber];
    if (window[0] > 0 && window.every(Number.isFinite)) state.set({ [state.windowName(state.active)]: window });
    else [this.width.value, this.level.value] = state.window(state.active);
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
      input.max = count - 1;
      input.parentElement.hidden = count < 2;
      showNumber(input, index);
    }
    this.updateWindow();
  }

  updateWindow() {
    const window = this.state.window(this.state.active);
    const names = Object.keys(this.windows);
    this.presets.parentElement.classList.toggle("nbv-exact", this.state.scene.volumes[this.state.active].exact);
    if (this.offered !== String(names)) {
      this.offered = String(names);
      const options = names.map((name) => h("option", "", { value: name }, capitalised(name)));
      this.presets.replaceChildren(h("option", "", { value: "", hidden: true }, "Custom"), ...options);
    }
    const preset = names.find((name) => String(this.windows[name]) === String(window)) ?? "";
    if (this.presets.value !== preset) this.presets.value = preset;
    showNumber(this.width, window[0]);
    showNumber(this.level, window[1]);
  }
}
