// One page's calibration of one stream. A frame is kept until another is frozen, and a model
// until another is learnt: no step that fails or is cancelled loses anything.

import { bytesOf, toResult } from "./handwire.js";

const READY_MS = 1000; // to bring the hands from the mouse into view

export class Attempt {
  phase = "empty";
  problem = "";
  progress = ["", 0, 0]; // stage, done, total
  view = "strokes"; // or "before" or "after"
  frozen = null; // its id at the viewer, its picture, and the result of the model then in use
  turn = new DOMMatrix(); // of the picture as the page showed it, which a frozen frame keeps
  strokes = [];
  learnt = null; // the model's file, the frozen frame that it was learnt on, and its result there
  #onChange;
  #canceller;

  constructor(stream, onChange) {
    this.stream = stream;
    this.#onChange = onChange;
  }

  get isBusy() {
    return ["freezing", "learning", "applying"].includes(this.phase);
  }

  get hasUnsavedWork() {
    return this.phase === "learning" || Boolean(this.learnt && !this.learnt.isSaved);
  }

  /** What to draw. Before and After compare two models on the frame that was learnt. */
  get shown() {
    const frozen = (this.view !== "strokes" && this.learnt?.frozen) || this.frozen;
    const result = { before: frozen?.result, after: this.learnt?.result }[this.view];
    const isPainting = ["painting", "learning"].includes(this.phase) && frozen === this.frozen;
    return { frozen, result, strokes: isPainting || this.view === "strokes" ? this.strokes : [] };
  }

  show(view) {
    this.view = view;
    this.#onChange();
  }

  edit(change) {
    change(this.strokes);
    this.#enter("painting");
  }

  freeze() {
    this.#step("freezing", "painting", async () => {
      await new Promise((resolve) => setTimeout(resolve, READY_MS));
      const answer = await (await this.#post("freeze")).json();
      const result = toResult(answer.result);
      this.frozen = { id: answer.id, result, turn: this.turn, picture: await createImageBitmap(result.color) };
      this.strokes = [];
      this.view = "strokes";
    });
  }

  learn() {
    this.progress = ["starting", 0, 0];
    this.#step("learning", "checking", async () => {
      for await (const news of jsonLines(await this.#post("learn", JSON.stringify(this.strokes)))) {
        if (news.error) throw new Error(news.error);
        if (news.model) {
          const file = new Blob([bytesOf(news.model)]);
          this.learnt = { file, frozen: this.frozen, result: toResult(news.found) };
          this.view = "after";
          return;
        }
        this.progress = news.progress;
        this.#onChange();
      }
      throw new Error("the viewer has stopped");
    });
  }

  cancel() {
    this.#canceller.abort();
  }

  apply() {
    this.#step("applying", this.phase, async () => {
      this.learnt.name = (await (await this.#post("apply", this.learnt.file)).json()).name;
    });
  }

  restore() {
    this.#step("applying", this.phase, () => this.#post("restore"));
  }

  save() {
    const link = document.createElement("a");
    link.href = URL.createObjectURL(this.learnt.file);
    link.download = this.learnt.name ?? "calibrated.npz";
    link.click();
    this.learnt.isSaved = true;
  }

  async #post(step, body = null) {
    const query = new URLSearchParams({ token: location.hash.slice(1), stream: this.stream });
    if (this.frozen) query.set("frozen", this.frozen.id);
    const request = { method: "POST", body, signal: this.#canceller.signal };
    const response = await fetch(`calibration/${step}?${query}`, request);
    if (!response.ok) throw new Error(await response.text());
    return response;
  }

  async #step(during, after, work) {
    const before = this.phase;
    this.#canceller = new AbortController();
    this.#enter(during);
    try {
      await work();
      this.#enter(after);
    } catch (error) {
      const cause = error instanceof TypeError ? "the viewer does not answer" : error.message;
      this.#enter(before, this.#canceller.signal.aborted ? "" : `That did not work: ${cause}.`);
    }
  }

  #enter(phase, problem = "") {
    this.phase = phase;
    this.problem = problem;
    this.#onChange();
  }
}

async function* jsonLines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const lines = part.value.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}
