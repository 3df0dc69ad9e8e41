// The calibration dialog: freeze, paint, check, use.

import { Attempt } from "./attempt.js";
import { begin, drawLabels, drawMasks, drawStrokes } from "./drawing.js";

const $ = (id) => document.getElementById(id);
const BRUSH = 0.018; // of the frame's width
const PHASES = {
  freezing: [0, "Hold both hands in view and move them a little. The picture freezes in three seconds."],
  empty: [0, "Freeze a frame to paint on."],
  painting: [1, "Draw a stroke inside each hand, and several on the background. Cover what could be taken for skin: wood, and any face."],
  learning: [2, "Learning this light and these hands. It carries on if you close this dialog."],
  checking: [2, "Compare Before with After. Apply the new model, or correct it with more strokes and learn again."],
  applying: [3, "Giving the model to the service."],
  applied: [3, "The service uses the new model until it restarts. To keep it, save it and start the service with --model."],
};

export class Calibration {
  #attempts = new Map(); // by stream, for as long as the page is open
  #attempt;
  #streams = {}; // as the service describes them

  constructor() {
    $("close").onclick = () => $("calibration").close();
    for (const step of ["freeze", "learn", "cancel", "apply", "restore", "save"]) {
      $(step).onclick = () => this.#attempt[step]();
    }
    $("undo").onclick = () => this.#attempt.edit((strokes) => strokes.pop());
    $("views").onchange = ({ target }) => this.#attempt.show(target.value);
    $("canvas").onpointerdown = (event) => this.#beginStroke(event);
    $("canvas").onpointermove = (event) => {
      if ($("canvas").hasPointerCapture(event.pointerId)) {
        this.#attempt.edit((strokes) => strokes.at(-1).points.push(placeOf(event, this.#attempt.frozen)));
      }
    };
    addEventListener("beforeunload", (event) => {
      if ([...this.#attempts.values()].some((each) => each.hasUnsavedWork)) event.preventDefault();
    });
  }

  /** Whether there is work on this stream to come back to. */
  has(stream) {
    return Boolean(this.#attempts.get(stream)?.frozen);
  }

  open(stream) {
    if (!this.#attempts.has(stream)) this.#attempts.set(stream, new Attempt(stream, () => this.#render()));
    this.#attempt = this.#attempts.get(stream);
    $("calibration").showModal();
    if (this.#attempt.phase === "empty") this.#attempt.freeze();
    this.#render();
  }

  showStreams(streams) {
    this.#streams = streams;
    if ($("calibration").open) this.#renderControls();
  }

  /** Until the picture freezes, it shows the user where their hands are. */
  showLive(result, picture, turn) {
    if (this.#attempt?.phase === "freezing" && this.#attempt.stream === result.stream) {
      begin($("canvas"), result, picture, (this.#attempt.turn = turn));
    }
  }

  #beginStroke(event) {
    const attempt = this.#attempt;
    if ($("brushes").disabled || event.button) return;
    if (attempt.shown.frozen !== attempt.frozen) return attempt.show("strokes");
    $("canvas").setPointerCapture(event.pointerId);
    const label = $("brushes").querySelector(":checked").value;
    attempt.edit((strokes) => strokes.push({ label, width: BRUSH, points: [placeOf(event, attempt.frozen)] }));
  }

  #render() {
    this.#renderControls();
    const { frozen, result, strokes } = this.#attempt.shown;
    if (!frozen) return void begin($("canvas"), { width: 16, height: 9 });
    const pen = begin($("canvas"), frozen.result, frozen.picture, frozen.turn);
    if (result) {
      drawMasks(pen, result);
      drawLabels(pen, result);
    }
    drawStrokes(pen, strokes, frozen.result);
  }

  #renderControls() {
    const { stream, phase, problem, progress, frozen, strokes, learnt, view, isBusy } = this.#attempt;
    const isRunning = this.#streams[stream]?.state === "running";
    const inUse = this.#streams[stream]?.models.color;
    const isApplied = Boolean(inUse) && learnt?.name === inUse;
    const [step, guide] = PHASES[phase === "checking" && isApplied ? "applied" : phase];
    $("calibration-title").textContent = `Calibrate ${stream}`;
    $("guide").textContent = problem || guide;
    $("guide").classList.toggle("problem", Boolean(problem));
    [...$("steps").children].forEach((item, index) => (item.ariaCurrent = index === step ? "step" : null));
    $("in-use").textContent = isApplied ? "the new model" : (inUse ?? "none");

    $("learning").hidden = phase !== "learning";
    $("views").hidden = phase === "learning";
    const [stage, done, total] = progress;
    $("learning-stage").textContent = stage;
    if (total) $("learning-bar").value = done / total;
    else $("learning-bar").removeAttribute("value");
    for (const input of $("views").elements) {
      input.checked = input.value === view;
      input.disabled = !(input.value === "after" ? learnt : frozen);
    }

    const labels = new Set(strokes.map((stroke) => stroke.label));
    $("freeze").disabled = isBusy || !isRunning;
    $("brushes").disabled = isBusy || !frozen;
    $("learn").disabled = phase !== "painting" || !labels.has("background") || labels.size < 2;
    $("apply").disabled = isBusy || !learnt || isApplied || !inUse;
    $("restore").disabled = isBusy || !inUse || inUse === "shipped";
    $("save").disabled = !learnt;
  }
}

/** Where the pointer is, in shares of the source's width and height. */
function placeOf(event, { turn }) {
  const { left, top, width, height } = $("canvas").getBoundingClientRect();
  const shown = { x: (event.clientX - left) / width - 0.5, y: (event.clientY - top) / height - 0.5 };
  const { x, y } = turn.inverse().transformPoint(shown);
  return [x, y].map((share) => Math.min(Math.max(share + 0.5, 0), 1));
}
