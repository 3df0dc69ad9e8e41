// @ts-check
// The feed of `handwire view`, for any web app. docs/protocol.md gives each field's meaning.

/**
 * @typedef {[number, number]} Pixel
 * @typedef {[number, number, number]} Vector In metres: x right, y down, z forward.
 *
 * @typedef {object} Hand
 * @property {number} id
 * @property {"left" | "right"} side
 * @property {number} confidence
 * @property {[number, number, number, number]} box
 * @property {Pixel} centre
 * @property {Pixel} velocity
 * @property {number} angle
 * @property {Pixel[]} outline
 * @property {Vector[]} [joints]
 * @property {Vector[]} [joint_velocities]
 * @property {number} [error]
 * @property {{position: Vector, direction: Vector, normal: Vector}} [palm]
 * @property {number} [pinch]
 * @property {number} [grab]
 * @property {Pixel[]} [keypoints]
 * @property {"color" | "depth" | "both"} [joints_from]
 * @property {string} [gesture]
 * @property {number} [contact]
 * @property {number[]} [angles]
 * @property {number[]} [wrist_pose]
 * @property {Vector[]} [world_joints]
 *
 * @typedef {object} HandEvent docs/events.md lists the types.
 * @property {string} type
 * @property {string} stream
 * @property {number} frame
 * @property {number} time
 * @property {number} [id]
 * @property {"left" | "right"} [side]
 * @property {string} [name]
 * @property {number} [seq]
 *
 * @typedef {object} Result
 * @property {string} stream
 * @property {number} frame
 * @property {number} time
 * @property {"file" | "unix" | "camera" | "pupil"} [clock]
 * @property {number} [start_time]
 * @property {number[][]} [camera_to_world]
 * @property {number} width
 * @property {number} height
 * @property {Hand[]} hands
 * @property {string[]} [joint_names]
 * @property {"worn" | "facing"} [view]
 * @property {[number, number, number, number]} [intrinsics]
 * @property {boolean} [intrinsics_assumed]
 * @property {number} received When the viewer got it, in Unix seconds.
 * @property {Mask | null} mask
 * @property {Blob | null} color A JPEG of the frame that these hands were found in.
 * @property {Blob | null} depth A JPEG to look at: nearer is brighter.
 *
 * @typedef {object} Stream
 * @property {string} state
 * @property {string | null} error
 * @property {string} source
 * @property {boolean} mirrored
 * @property {number} rotate
 * @property {number} fps
 * @property {{p50: number, p90: number, p99: number} | null} latency_ms
 * @property {[number, number, number, number] | null} intrinsics
 * @property {[number, number][]} bones
 * @property {Record<string, string>} models
 *
 * @typedef {object} Status
 * @property {boolean} connected To `handwire view`.
 * @property {{publishes_frames: boolean, streams: Record<string, Stream>} | null} service
 *   Its heartbeat, or null when it is gone.
 * @property {Record<string, State> | null} endings
 *   If the service has stopped: how each finished stream ended, and under "" the service itself.
 * @property {string | null} refusal Why the viewer refuses this page, or the service the viewer.
 *
 * @typedef {{state: string, error: string | null}} State
 *
 * @typedef {object} Options
 * @property {string[]} [streams] Default: all.
 * @property {boolean} [masks]
 * @property {boolean} [frames]
 * @property {(status: Status) => void} [onStatus]
 * @property {(event: HandEvent) => void} [onEvent] It gets every event, with or without a loop.
 */

const RETRY_MS = 1000;

/** @param {string} base64 */
export function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

/** 0 background, 1 left, 2 right. Further hands are 3, 5... if left, and 4, 6... if right. */
export class Mask {
  #values;
  #lengths;

  /** @param {{width: number, height: number, values: string, lengths: string}} body */
  constructor({ width, height, values, lengths }) {
    this.width = width;
    this.height = height;
    this.#values = bytesOf(values);
    this.#lengths = new DataView(bytesOf(lengths).buffer);
  }

  /**
   * Each stretch of a hand within one row.
   * @returns {Generator<{value: number, x: number, y: number, length: number}>}
   */
  *runs() {
    let start = 0;
    for (const [run, value] of this.#values.entries()) {
      const end = start + this.#lengths.getUint32(4 * run, true);
      while (value && start < end) {
        const x = start % this.width;
        const length = Math.min(end - start, this.width - x);
        yield { value, x, y: (start - x) / this.width, length };
        start += length;
      }
      start = end;
    }
  }

  /** A byte a pixel, row by row. */
  pixels() {
    const pixels = new Uint8Array(this.width * this.height);
    for (const { value, x, y, length } of this.runs()) {
      pixels.fill(value, y * this.width + x, y * this.width + x + length);
    }
    return pixels;
  }
}

/**
 * @param {any} message A `result` message, parsed.
 * @returns {Result}
 */
export function toResult(message) {
  /** @param {string | undefined} jpeg */
  const picture = (jpeg) => (jpeg ? new Blob([bytesOf(jpeg)], { type: "image/jpeg" }) : null);
  const mask = message.mask ? new Mask(message.mask) : null;
  return { ...message, mask, color: picture(message.color), depth: picture(message.depth) };
}

/**
 * Say how a stream is; by default, the service's first. Besides a stream's own states, it may be
 * "stopped" or "gone" (the service), "disconnected" (from the viewer), "refused" or "unknown".
 * @param {Status} status
 * @param {string} [stream]
 * @returns {State}
 */
export function stateOf({ connected, service, endings, refusal }, stream) {
  if (refusal) return { state: "refused", error: refusal };
  if (service) {
    const found = Object.entries(service.streams).find(([name]) => (stream ?? name) === name)?.[1];
    return { state: found?.state ?? "unknown", error: found?.error ?? null };
  }
  if (!endings) return { state: connected ? "gone" : "disconnected", error: null };
  const own = Object.entries(endings).find(([name]) => name && (stream ?? name) === name)?.[1];
  return own ?? { state: endings[""].error ? "failed" : "stopped", error: endings[""].error };
}

/** Loop over it with `for await`. Each turn gives the newest result. It reconnects by itself. */
export class Feed {
  #url;
  #onStatus;
  #onEvent;
  /** @type {Map<string, HandEvent>} The ends that are still to come. */
  #owed = new Map();
  /** @type {WebSocket | undefined} */
  #socket;
  /** @type {((result: Result | null) => void) | null} */
  #deliver = null;
  #isClosed = false;
  /** @type {Status["endings"]} Kept, since `demo` takes its viewer with it when it stops. */
  #endings = null;

  /**
   * @param {string} address The whole address that `handwire view` printed.
   * @param {Options} [options]
   */
  constructor(address, { streams = [], masks = false, frames = false, onStatus, onEvent } = {}) {
    const page = new URL(address);
    this.#url = new URL(`ws://${page.host}/feed`);
    this.#url.searchParams.set("token", page.hash.slice(1));
    for (const stream of streams) this.#url.searchParams.append("stream", stream);
    if (masks) this.#url.searchParams.set("masks", "");
    if (frames) this.#url.searchParams.set("frames", "");
    this.#onStatus = onStatus;
    this.#onEvent = onEvent;
    this.#connect();
  }

  /** @returns {AsyncGenerator<Result, void>} */
  async *[Symbol.asyncIterator]() {
    try {
      while (!this.#isClosed) {
        /** @type {Result | null} */
        const result = await new Promise((resolve) => {
          this.#deliver = resolve;
          this.#ask();
        });
        if (result) yield result;
      }
    } finally {
      this.close();
    }
  }

  close() {
    this.#isClosed = true;
    this.#socket?.close();
    this.#deliver?.(null);
  }

  /** @param {HandEvent} event */
  #take(event) {
    const end = event.type === "enter" ? "leave" : event.type.replace(/_start$/, "_end");
    const key = [event.stream, event.id, end].join("/");
    if (end === event.type) this.#owed.delete(key);
    else this.#owed.set(key, { ...event, type: end, seq: undefined });
    this.#onEvent?.(event);
  }

  #ask() {
    if (this.#deliver && this.#socket?.readyState === WebSocket.OPEN) this.#socket.send("next");
  }

  #connect() {
    if (this.#isClosed) return;
    this.#socket = new WebSocket(this.#url);
    this.#socket.onopen = () => this.#ask();
    this.#socket.onmessage = ({ data }) => {
      if (this.#isClosed) return;
      const message = JSON.parse(data);
      if (message.type === "status") {
        const { service, endings, refusal } = message;
        this.#endings = endings;
        this.#onStatus?.({ connected: true, service, endings, refusal });
      } else if (message.type === "event") {
        this.#take(message.event);
      } else if (message.type === "result") {
        this.#deliver?.(toResult(message));
        this.#deliver = null;
      }
    };
    this.#socket.onclose = async () => {
      const ends = this.#isClosed ? [] : [...this.#owed.values()].reverse();
      if (ends.length) this.#take({ type: "gap", stream: "", frame: 0, time: 0 });
      for (const end of ends) this.#take(end);
      const refusal = this.#isClosed ? null : await this.#askWhy();
      if (this.#isClosed) return;
      this.#onStatus?.({ connected: false, service: null, endings: this.#endings, refusal });
      setTimeout(() => this.#connect(), RETRY_MS);
    };
  }

  /** A WebSocket does not tell a refusal from a viewer that is not there. */
  async #askWhy() {
    try {
      const response = await fetch(`http://${this.#url.host}/admission${this.#url.search}`);
      return response.ok ? null : await response.text();
    } catch {
      return null;
    }
  }
}
