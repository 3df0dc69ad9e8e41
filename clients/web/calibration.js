// The calibration dialog: freeze, paint, check, use.

import { begin, colorOf, drawLabels, drawMasks } from "./drawing.js";
import { toResult } from "./handwire.js";

const $ = (id) => document.getElementById(id);
const BRUSH = 0.018; // of the frame's width
const READY_MS = 1000; // to bring the hands from the mouse into view
const PHASES = {
  freezing: [0, "Hold both hands in view and move them a little. The picture freezes in three seconds."],
  failed: [0, ""],
  painting: [1, "Draw a stroke inside each hand, and several on the background. Cover what could be taken for skin: wood, and any face."],
  learning: [2, "Learning this light and these hands. It takes some seconds, and longer the first time."],
  checking: [2, "This is what the new model finds. Apply it, or correct it with more strokes and learn again."],
  applying: [3, "Giving the model to the service."],
  applied: [3, "The service uses the new model until it restarts. To keep it, save it and start the service with --model."],
};

export class Calibration {
  #stream;
  #phase;
  #frozen = null;
  #strokes = [];
  #found = null;

  constructor() {
    $("close").onclick = () => $("calibration").close();
    $("freeze").onclick = () => this.#freeze();
    $("learn").onclick = () => this.#learn();
    $("apply").onclick = () => this.#step("applying", "applied", () => this.#post("apply"));
    $("save").onclick = () => this.#step(this.#phase, this.#phase, () => this.#save());
    $("undo").onclick = () => this.#edit(() => this.#strokes.pop());
    $("canvas").onpointerdown = (event) => {
      if ($("brushes").disabled) return;
      $("canvas").setPointerCapture(event.pointerId);
      const label = $("brushes").querySelector(":checked").value;
      this.#edit(() => this.#strokes.push({ label, width: BRUSH, points: [placeOf(event)] }));
    };
    $("canvas").onpointermove = (event) => {
      if ($("canvas").hasPointerCapture(event.pointerId)) {
        this.#edit(() => this.#strokes.at(-1).points.push(placeOf(event)));
      }
    };
  }

  open(stream) {
    $("calibration").showModal();
    if (this.#isBusy()) return;
    this.#stream = stream;
    this.#freeze();
  }

  /** Until the picture freezes, it shows the user where their hands are. */
  showLive(result, picture) {
    if (this.#phase === "freezing") begin($("canvas"), result, picture);
  }

  #freeze() {
    this.#frozen = this.#found = null;
    this.#strokes = [];
    this.#step("freezing", "painting", async () => {
      await new Promise((resolve) => setTimeout(resolve, READY_MS));
      this.#frozen = await createImageBitmap(toResult(await (await this.#post("freeze")).json()).color);
    });
  }

  #learn() {
    this.#step("learning", "checking", async () => {
      this.#found = toResult(await (await this.#post("learn", this.#strokes)).json());
    });
  }

  async #save() {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(await (await this.#post("save")).blob());
    link.download = "calibrated.npz";
    link.click();
  }

  async #post(step, body = null) {
    const query = new URLSearchParams({ token: location.hash.slice(1), stream: this.#stream });
    const request = { method: "POST", body: JSON.stringify(body) };
    const response = await fetch(`calibration/${step}?${query}`, request);
    if (!response.ok) throw new Error(await response.text());
    return response;
  }

  async #step(during, after, work) {
    const before = this.#phase;
    this.#enter(during);
    try {
      await work();
      this.#enter(after);
    } catch (error) {
      this.#enter(this.#frozen ? before : "failed", `That did not work: ${error.message}.`);
    }
  }

  #edit(change) {
    change();
    this.#enter("painting");
  }

  #isBusy() {
    return ["freezing", "learning", "applying"].includes(this.#phase);
  }

  #enter(phase, problem = "") {
    this.#phase = phase;
    const [step, guide] = PHASES[phase];
    $("guide").textContent = problem || guide;
    $("guide").classList.toggle("problem", Boolean(problem));
    [...$("steps").children].forEach((item, index) => (item.ariaCurrent = index === step ? "step" : null));
    const labels = new Set(this.#strokes.map((stroke) => stroke.label));
    $("freeze").disabled = this.#isBusy();
    $("brushes").disabled = this.#isBusy() || !this.#frozen;
    $("learn").disabled = phase !== "painting" || !labels.has("background") || labels.size < 2;
    $("apply").disabled = phase !== "checking";
    $("save").disabled = !["checking", "applied"].includes(phase);
    if (this.#frozen) this.#draw();
  }

  #draw() {
    const size = this.#found ?? this.#frozen;
    const pen = begin($("canvas"), size, this.#frozen);
    if (this.#found) {
      drawMasks(pen, this.#found);
      drawLabels(pen, this.#found);
    }
    if (!["painting", "learning"].includes(this.#phase)) return;
    for (const { label, width, points } of this.#strokes) {
      pen.strokeStyle = colorOf(label);
      pen.lineWidth = width * size.width;
      pen.beginPath();
      pen.moveTo(points[0][0] * size.width + 0.01, points[0][1] * size.height);
      for (const [x, y] of points) pen.lineTo(x * size.width, y * size.height);
      pen.stroke();
    }
  }
}

function placeOf(event) {
  const { left, top, width, height } = $("canvas").getBoundingClientRect();
  const shares = [(event.clientX - left) / width, (event.clientY - top) / height];
  return shares.map((share) => Math.min(Math.max(share, 0), 1));
}
