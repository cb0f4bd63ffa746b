import { clamp } from "./dom.js";

const CACHE_BYTES = 64 * 2 ** 20;
const NEIGHBOUR_BYTES = 8 * 2 ** 20; // prefetched on each side of the slice on show, for all volumes together
const REQUEST_BYTES = 2 ** 20; // small, so that a slice that is needed now never queues for long
const ARRAYS = {
  int8: Int8Array, uint8: Uint8Array, int16: Int16Array, uint16: Uint16Array,
  int32: Int32Array, uint32: Uint32Array, float32: Float32Array, float64: Float64Array,
};

function unpack(part, bytes = part?.bytes) {
  if (!part) return null;
  // Copied, since a view into a message is not aligned and keeps the whole message alive.
  return new ARRAYS[part.type](bytes.buffer.slice(bytes.byteOffset, bytes.byteOffset + bytes.byteLength));
}

const keyOf = (slot, plane, index) => `${slot}/${plane}/${index}`;

/** A bounded cache of slices, which fetches those on show first and then their neighbours. */
export class Frames {
  constructor(state) {
    this.state = state;
    this.cache = new Map(); // least recently used first
    this.reset();
  }

  reset() {
    this.cache.clear();
    this.bytes = 0;
    this.sizes = {}; // of one slice, by volume and plane
    this.pending = null;
    this.failed = false;
    this.browsing = null; // the plane that the user is stepping through
  }

  get(slot, plane, index) {
    const key = keyOf(slot, plane, index);
    const frame = this.cache.get(key);
    if (frame && this.cache.delete(key)) this.cache.set(key, frame);
    return frame;
  }

  add({ serial, slot, plane, index, ...parts }, buffers = []) {
    const key = keyOf(slot, plane, index);
    if (serial !== this.state.scene.serial || this.cache.has(key)) return;
    const [values, labels] = [unpack(parts.values, buffers[0]), unpack(parts.labels, buffers[1])];
    const bytes = values.byteLength + (labels?.byteLength ?? 0);
    this.cache.set(key, { index, values, labels, bytes });
    this.sizes[`${slot}/${plane}`] = bytes;
    this.bytes += bytes;
    this.evict();
  }

  evict() {
    if (this.bytes <= CACHE_BYTES) return;
    const wanted = new Set([...this.onShow(), ...this.neighbours()].map((slice) => keyOf(...slice)));
    for (const [key, frame] of this.cache) {
      if (this.bytes <= CACHE_BYTES) break;
      if (!wanted.has(key) && this.cache.delete(key)) this.bytes -= frame.bytes;
    }
  }

  receive(message, buffers) {
    if (message.frame) this.add(message.frame, buffers);
    if (this.pending && message.answers === this.pending) {
      this.pending = null;
      this.failed = message.failed; // stop asking until the position changes, or a failure would repeat without end
    }
  }

  /** Each slice on show, as [slot, plane, index]. */
  onShow() {
    const { state } = this;
    return state.scene.volumes.flatMap((_, slot) =>
      state.planesOf(slot).map((plane) => [slot, plane, state.voxel(slot)[state.scene.planes[plane].through]]),
    );
  }

  /** The slices around those on show in the plane being browsed, nearest first. */
  neighbours() {
    const { scene, planes } = this.state;
    const plane = planes.includes(this.browsing) ? this.browsing : planes[0];
    const centres = this.onShow().filter((slice) => slice[1] === plane);
    const bytes = centres.reduce((sum, slice) => sum + this.sizeOf(slice), 0);
    const found = [];
    for (let distance = 1; distance <= clamp(NEIGHBOUR_BYTES / bytes, 1, 32); distance++) {
      for (const [slot, , centre] of centres) {
        const count = scene.volumes[slot].shape[scene.planes[plane].through];
        const indices = [centre + distance, centre - distance].filter((index) => index >= 0 && index < count);
        found.push(...indices.map((index) => [slot, plane, index]));
      }
    }
    return found;
  }

  sizeOf([slot, plane]) {
    return this.sizes[`${slot}/${plane}`] ?? REQUEST_BYTES;
  }

  /** Ask for what is missing. One request at a time, so that fast scrolling builds no backlog. */
  fetch(prefetch = false) {
    if (this.pending || this.failed) return;
    const missing = (slice) => !this.cache.has(keyOf(...slice));
    let wanted = this.onShow().filter(missing);
    if (!wanted.length) {
      if (!this.prefetches) return;
      if (!prefetch) return this.prefetchSoon();
      // Refill once half of the prefetched slices are used up, so that most steps send no message at all.
      const neighbours = this.neighbours();
      const nearest = neighbours.findIndex(missing);
      this.refilling = nearest >= 0 && (this.refilling || nearest <= neighbours.length / 2);
      let room = REQUEST_BYTES;
      const fits = (slice, at) => (room -= this.sizeOf(slice)) >= 0 || at === 0;
      wanted = this.refilling ? neighbours.filter(missing).filter(fits) : [];
    }
    if (!wanted.length) return;
    this.pending = String(Math.random()); // unique, because other views of this widget receive the answer too
    this.state.model.send({ id: this.pending, serial: this.state.scene.serial, wanted });
  }

  /** Prefetch after the next paint, because sending a message would delay the new slice. */
  prefetchSoon() {
    this.soon ??= requestAnimationFrame(() =>
      setTimeout(() => {
        this.soon = null;
        if (!this.closed) this.fetch(true);
      }),
    );
  }

  close() {
    this.closed = true;
    this.reset();
  }
}
