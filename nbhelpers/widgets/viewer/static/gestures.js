import { clamp, follow } from "./dom.js";

const DRAG_THRESHOLD = 3; // px that a click may move
const HANDLE_RADIUS = 12; // px around the crosshair's centre that drag it
const WHEEL_STEP = 40; // px of trackpad scrolling for each slice
const DRAG_SPAN = 200; // px of dragging that double the width, or move the level by one width
const STEPS = { ArrowRight: 1, ArrowUp: 1, ArrowLeft: -1, ArrowDown: -1, PageUp: 10, PageDown: -10, Home: -1e9, End: 1e9 };
const PANS = { ArrowRight: [-20, 0], ArrowLeft: [20, 0], ArrowUp: [0, 20], ArrowDown: [0, -20] }; // px

export const GESTURES = [
  ["Slice", "Click a picture, then use the wheel, arrow keys, Page Up and Down, Home or End"],
  ["Leave", "Escape gives the wheel and the keyboard back to the notebook"],
  ["Window", "Drag the picture: sideways for width, up and down for level. Or drag over the histogram"],
  ["Crosshair", "Click, or drag its centre. Or Tab to another picture and change its slice"],
  ["Zoom", "Ctrl + wheel, pinch, or + and -. 0 resets"],
  ["Pan", "Shift + drag, Shift + arrow keys, or drag with the middle button"],
  ["Plane", "Double-click a small picture, or press Enter on it, to enlarge it"],
];

/** Add a pane's mouse and keyboard handlers. */
export function listen(pane) {
  const { stage, state } = pane;
  stage.addEventListener("keydown", (event) => onKey(pane, event));
  stage.addEventListener("wheel", wheelHandler(pane), { passive: false });
  stage.addEventListener("pointerdown", (event) => onPress(pane, event));
  stage.addEventListener("mousedown", consume); // or the notebook selects cells and takes the focus
  stage.addEventListener("dblclick", () => (pane.main ? state.resetView() : state.set({ plane: pane.plane })));
  stage.addEventListener("pointermove", (event) => {
    stage.classList.toggle("nbv-on-crosshair", onCrosshair(pane, event));
    pane.hover(event);
  });
  stage.addEventListener("pointerleave", () => pane.hover(null));
}

function consume(event) {
  event.preventDefault();
  event.stopPropagation();
}

function onKey(pane, event) {
  const { key } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.shiftKey && key in PANS) panBy(pane, pane.state.get("pan"), ...PANS[key]);
  else if (key === "Enter" && !event.shiftKey && !pane.main) pane.state.set({ plane: pane.plane });
  else if (key in STEPS) pane.step(STEPS[key]);
  else if (key === "+" || key === "=") zoomBy(pane, 1.25);
  else if (key === "-") zoomBy(pane, 0.8);
  else if (key === "0") pane.state.resetView();
  else return;
  consume(event);
}

function wheelHandler(pane) {
  let travelled = 0;
  return (event) => {
    const distance = event.deltaY * (event.deltaMode ? WHEEL_STEP : 1);
    if (event.ctrlKey || event.metaKey) {
      consume(event);
      zoomBy(pane, Math.exp(clamp(-distance, -25, 25) / 100), event);
    } else if (pane.state.takesWheel && pane.scrolls) {
      consume(event);
      travelled = travelled * distance > 0 ? travelled + distance : distance;
      if (Math.abs(travelled) < WHEEL_STEP) return;
      pane.step(Math.sign(travelled));
      travelled = 0;
    }
  };
}

/** Zoom, keeping the point under the pointer still. */
function zoomBy(pane, factor, pointer) {
  const { state } = pane;
  const before = state.get("zoom");
  const zoom = clamp(before * factor, 1, 32);
  if (zoom === 1) return state.resetView();
  if (pointer) {
    const box = pane.stage.getBoundingClientRect();
    const share = before / zoom - 1;
    const [right, down] = [pointer.clientX - box.x - box.width / 2, pointer.clientY - box.y - box.height / 2];
    panBy(pane, state.get("pan"), right * share, down * share);
  }
  state.set({ zoom });
}

/** Move the picture by a distance in screen pixels from where it is with the pan `from`. */
function panBy(pane, from, right, down) {
  const { axes, box } = pane;
  const pan = [...from];
  pan[axes.across] -= right / box.width;
  pan[axes.down] -= (pane.flipped ? -down : down) / box.height;
  pane.state.set({ pan: pan.map((share) => clamp(share, -0.5, 0.5)) });
}

function onCrosshair(pane, event) {
  if (pane.crosshair.hidden) return false;
  const { x, y } = pane.crosshair.getBoundingClientRect();
  return Math.hypot(event.clientX - x, event.clientY - y) < HANDLE_RADIUS;
}

function onPress(pane, down) {
  if (down.button > 1) return;
  const { state, slot, stage } = pane;
  pane.canvas.focus({ preventScroll: true });
  state.takeWheel(true);
  const point = (event) => state.moveTo(slot, pane.indicesAt(event));
  if (down.button === 0 && !down.shiftKey && onCrosshair(pane, down)) return follow(stage, down, point, point);

  const panning = down.shiftKey || down.button === 1;
  const [pan, [width, level]] = [state.get("pan"), state.window(slot)];
  const levelSpan = state.scene.volumes[slot].hu ? Math.max(width, 100) : width;
  let dragged = false;
  const drag = (event) => {
    const [right, lower] = [event.clientX - down.clientX, event.clientY - down.clientY];
    dragged ||= Math.hypot(right, lower) > DRAG_THRESHOLD;
    if (dragged && panning) panBy(pane, pan, right, lower);
    else if (dragged) state.setWindow(slot, width * 2 ** (right / DRAG_SPAN), level + (levelSpan * lower) / DRAG_SPAN);
  };
  follow(stage, down, drag, (event) => dragged || panning || point(event));
}
