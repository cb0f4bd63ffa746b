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
      element.dataset.panel = name;
      this.elements.set(name, element);
    }
    return this.elements.get(name);
  }

  draw(names) {
    const { root } = this;
    const focused = root.contains(document.activeElement) && document.activeElement;
    for (const name of names) {
      const wanted = document.createElement("template");
      wanted.innerHTML = this.panels.held.get(name)[1];
      this.patch(this.element(name), wanted.content);
    }
    root.classList.toggle("nbh-live", this.panels.held.has("root"));
    if (focused && focused !== document.activeElement) (focused.isConnected ? focused : root).focus({ preventScroll: true });
    if (root.contains(this.element("viewer"))) this.viewer ??= this.embedViewer();
    if (names.includes(this.revealed)) {
      this.element(this.revealed).scrollIntoView({ block: "nearest" });
      this.revealed = null;
    }
    if (names.includes("controls")) this.play();
  }

  /** Change the children in place. A control that is replaced loses a click that is under way, or its open menu. */
  patch(element, wanted) {
    const unused = new Set(element.childNodes);
    const children = [...wanted.childNodes].map((node) => {
      const slot = node.dataset?.slot;
      const child = slot ? this.element(slot) : ([...unused].find((old) => identity(old) === identity(node)) ?? node.cloneNode());
      unused.delete(child);
      if (slot) return child;
      if (node.nodeType !== Node.ELEMENT_NODE) {
        if (child.data !== node.data) child.data = node.data;
        return child;
      }
      const wasTyped = child.matches("input:focus") && child.value !== child.defaultValue;
      copyAttributes(node, child);
      this.patch(child, node);
      if (child.matches("input, select:not(:focus)") && !wasTyped && child.value !== node.value) child.value = node.value;
      return child;
    });
    for (const old of unused) old.remove();
    children.forEach((child, place) => {
      if (element.childNodes[place] !== child) element.insertBefore(child, element.childNodes[place] ?? null);
    });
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
    // The findings may be long, so what their buttons show may be out of sight.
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

/** Nodes that agree in this can stand for each other. A panel's own element stands for nothing else. */
function identity({ nodeName, dataset = {} }) {
  return [nodeName, dataset.act, dataset.arg, dataset.key, dataset.panel].join();
}

/** Whether a fold is open is the user's choice. */
function copyAttributes(from, to) {
  for (const name of new Set([...from.getAttributeNames(), ...to.getAttributeNames()])) {
    const value = from.getAttribute(name);
    if (name === "open" || value === to.getAttribute(name)) continue;
    if (value === null) to.removeAttribute(name);
    else to.setAttribute(name, value);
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
