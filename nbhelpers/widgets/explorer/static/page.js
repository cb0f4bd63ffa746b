// The kernel sends named panels of escaped HTML. This shows them, and sends back what the user does.
const ASK_AFTER = 300; // milliseconds of quiet
const PLAY_STEP = 700;
const KEYS = { ArrowLeft: "left", ArrowRight: "right", ArrowUp: "up", ArrowDown: "down" };

/** The panels of one explorer, which all its views share. page.py explains why it asks for them. */
class Panels {
  held = new Map(); // name -> [serial, html]
  views = new Set();

  constructor(model) {
    this.model = model;
    model.on("msg:custom", (message) => this.receive(message));
  }

  receive({ panels, busy }) {
    const newer = Object.keys(panels).filter((name) => panels[name][0] > (this.held.get(name)?.[0] ?? 0));
    for (const name of newer) this.held.set(name, panels[name]);
    for (const view of this.views) view.draw(newer);
    if (busy !== undefined) this.asking = false;
    if (busy !== false) this.askSoon();
  }

  askSoon() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.ask(), ASK_AFTER);
  }

  /** One question at a time, or they would pile up behind a long cell. */
  ask() {
    if (!this.views.size) return;
    if (this.asking) return this.askSoon();
    this.asking = true;
    this.model.send({ has: Object.fromEntries([...this.held].map(([name, [serial]]) => [name, serial])) });
  }

  act(act, arg = "0") {
    this.model.send({ act, arg });
    this.askSoon();
  }
}

class View {
  elements = new Map();

  constructor(panels, host) {
    this.panels = panels;
    const root = (this.root = this.element("root"));
    root.className = "nbh-explorer tex2jax_ignore mathjax_ignore";
    root.tabIndex = 0;
    root.setAttribute("role", "group");
    root.setAttribute("aria-label", "DataLoader explorer. The arrow keys step through batches and samples.");
    root.onclick = (event) => this.click(event.target);
    root.onkeydown = (event) => this.key(event);
    root.onchange = ({ target }) => target.matches("select[data-act]") && panels.act(target.dataset.act, target.value);
    host.append(root);
    this.draw([...panels.held.keys()]);
  }

  /** A panel's element lasts, so that redrawing the panel around it does not load its pictures again. */
  element(name) {
    if (!this.elements.has(name)) {
      const element = document.createElement("div");
      element.className = name === "viewer" ? "nbx-volumes" : `nbx-panel nbx-${name}`;
      this.elements.set(name, element);
    }
    return this.elements.get(name);
  }

  draw(names) {
    const { root } = this;
    const focused = root.contains(document.activeElement) && document.activeElement;
    for (const name of names) this.fill(this.element(name), this.panels.held.get(name)[1]);
    root.classList.toggle("nbh-live", this.panels.held.has("root"));
    if (focused && focused !== document.activeElement) this.refocus(focused);
    if (root.contains(this.element("viewer"))) this.viewer ??= this.embedViewer();
    if (this.revealed && names.includes(this.revealed)) this.element(this.revealed).scrollIntoView({ block: "nearest" });
    if (names.includes("controls")) this.play();
  }

  fill(element, html) {
    const folds = () => element.querySelectorAll(":scope > details[data-key]");
    const open = new Map([...folds()].map((fold) => [fold.dataset.key, fold.open]));
    element.innerHTML = html;
    for (const fold of folds()) fold.open = open.get(fold.dataset.key) ?? fold.open;
    for (const slot of element.querySelectorAll("[data-slot]")) slot.replaceWith(this.element(slot.dataset.slot));
  }

  /** Focus the control that has taken this one's place, and keep what was being typed into it. */
  refocus(before) {
    const { act, arg } = before.dataset;
    const twins = [...this.root.querySelectorAll(`${before.localName}[data-act]`)].filter(
      (each) => each.dataset.act === act && each.dataset.arg === arg && each.classList[0] === before.classList[0],
    );
    const next = before.isConnected ? before : (twins[0] ?? this.root);
    next.focus({ preventScroll: true });
    if (!next.matches("input[data-act]")) return;
    if (before.value !== before.defaultValue) next.value = before.value;
    next.setSelectionRange(next.value.length, next.value.length);
  }

  async embedViewer() {
    const { model } = this.panels;
    const view = await model.widget_manager.create_view(await model.widget_manager.get_model(model.get("_viewer_id")));
    this.element("viewer").append(view.el);
    return view;
  }

  /** Each step waits for the one before it to be drawn. */
  play() {
    clearTimeout(this.playTimer);
    const batch = this.root.querySelector("[data-playing]")?.dataset.playing;
    if (batch) this.playTimer = setTimeout(() => this.panels.act("tick", batch), PLAY_STEP);
  }

  click(target) {
    if (target.matches("[data-copy]")) return copy(target);
    const source = target.closest("[data-act]:not(input, select, [aria-disabled=true])");
    if (!source) return;
    // The findings are at the bottom, so what their buttons show may be out of sight.
    const fromFindings = source.closest(".nbx-findings");
    this.revealed = fromFindings && (source.dataset.act === "fix" ? "repair" : "table");
    this.panels.act(source.dataset.act, source.dataset.arg);
  }

  key(event) {
    const { key, target } = event;
    const modified = event.altKey || event.ctrlKey || event.metaKey;
    if (isForNotebook(event)) return;
    event.stopPropagation(); // in the notebook, a letter or an arrow would change or leave the cell
    if (key === "Enter" && target.matches("input[data-act]")) {
      target.defaultValue = target.value;
      this.panels.act(target.dataset.act, target.value);
    } else if (KEYS[key] && !modified && !target.closest("input, select, .nbx-scrolls, .nbx-volumes")) {
      event.preventDefault();
      this.revealed = null;
      this.panels.act(KEYS[key]);
    }
  }

  dispose() {
    clearTimeout(this.playTimer);
    this.viewer?.then((view) => view.remove());
  }
}

async function copy(button) {
  const code = button.parentElement.querySelector("pre");
  getSelection().selectAllChildren(code); // where the clipboard is closed to pages, Ctrl + C then works
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(code.textContent);
  button.textContent = "Copied";
}

export default () => {
  let panels, started;
  return {
    initialize({ model }) {
      panels = new Panels(model);
      started = recoverFromMissedStart(model);
    },
    render({ el }) {
      const view = new View(panels, el);
      panels.views.add(view);
      started.finally(() => panels.ask());
      return () => {
        panels.views.delete(view);
        view.dispose();
      };
    },
  };
};
