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

const packed = ([red, green, blue]) => red | (green << 8) | (blue << 16);

/** Fill each label with its colour and draw its edge more strongly. What is ignored gets the `stripes` of stack.py. */
export function paintLabels(image, labels, { colours, ignored }, opacity) {
  const { width, height } = image;
  const pixels = new Uint32Array(image.data.buffer).fill(0);
  const palette = colours.map(packed);
  const [fill, edge] = [opacity, Math.min(1, opacity * 2)].map((share) => Math.round(255 * share) << 24);
  const stripe = Math.max(Math.max(width, height) >> 6, 1);
  for (let at = 0; at < labels.length; at++) {
    const label = labels[at];
    if (label > 0) {
      const inside =
        labels[at - 1] === label && labels[at + 1] === label && labels[at - width] === label && labels[at + width] === label;
      pixels[at] = labelColour(label, palette) | (inside ? fill : edge);
    } else if (label < 0 && Math.floor((Math.floor(at / width) + (at % width)) / stripe) % 3 === 0) {
      pixels[at] = packed(ignored.colour) | edge;
    }
  }
}
