const OPAQUE = 0xff000000;
const MAGENTA = 0xffff00ff;

let table = {};

/** Window `values` into an ImageData. This is nbhelpers.ct.windows.apply_window; a browser test holds them equal. */
export function paintGrey(image, values, window, exact) {
  const pixels = new Uint32Array(image.data.buffer);
  if (!(values instanceof Int16Array)) return applyWindow(pixels, values, window, exact);
  // Most scans are int16, and looking a value up is several times quicker than windowing it.
  if (table.key !== String([window, exact])) {
    const all = table.all ?? Int16Array.from({ length: 2 ** 16 }, (_, at) => at);
    table = { all, key: String([window, exact]), greys: table.greys ?? new Uint32Array(all.length) };
    applyWindow(table.greys, all, window, exact);
  }
  const { greys } = table;
  for (let at = 0; at < pixels.length; at++) pixels[at] = greys[values[at] & 0xffff];
}

function applyWindow(pixels, values, [width, level], exact) {
  const step = exact ? 0 : 1;
  const centre = level - step / 2;
  const span = width - step;
  for (let at = 0; at < pixels.length; at++) {
    const offset = values[at] - centre;
    const share = span > 0 ? offset / span + 0.5 : offset > 0 ? 1 : 0;
    const grey = share <= 0 ? 0 : share >= 1 ? 255 : (share * 255 + 0.5) | 0;
    pixels[at] = offset !== offset ? MAGENTA : OPAQUE | (grey * 0x010101);
  }
}

export const labelColour = (label, colours) => colours[(label - 1) % colours.length];

/** Fill each label with its colour, and draw its edge more strongly. */
export function paintLabels(image, labels, colours, opacity) {
  const { data, width } = image;
  data.fill(0);
  const edgeOpacity = Math.min(1, opacity * 2);
  for (let at = 0; at < labels.length; at++) {
    const label = labels[at];
    if (label <= 0) continue;
    const inside =
      labels[at - 1] === label && labels[at + 1] === label && labels[at - width] === label && labels[at + width] === label;
    const colour = labelColour(label, colours);
    for (let part = 0; part < 3; part++) data[4 * at + part] = colour[part];
    data[4 * at + 3] = 255 * (inside ? opacity : edgeOpacity);
  }
}
