// The live page. Whatever comes from the service is set as text, never as markup.

import { Calibration } from "./calibration.js";
import { SIDES, begin, drawLabels, drawMasks, drawSkeletons, fitToLayout } from "./drawing.js";
import { Feed } from "./handwire.js";
import { Space } from "./space.js";

const $ = (id) => document.getElementById(id);
const main = document.querySelector("main");
const RATE_WINDOW_MS = 2000;
const PATIENCE_MS = 5000; // with no hand found, before calibration is suggested
const TROUBLES = {
  starting: ["Starting", "The first start compiles its kernels, which takes some seconds."],
  waiting: ["Waiting", "The service starts when enough programs have subscribed."],
  absent: ["No camera", "The service keeps trying."],
  stalled: ["No camera", "The picture has stopped. The service keeps trying."],
  ended: ["Ended", "The source has played to its end."],
  failed: ["Failed", ""],
  gone: ["Service gone", "This page carries on when it is back. To start it: handwire serve SOURCE"],
  cut: ["Viewer gone", "Run handwire view, and open the whole address that it prints."],
};
const ADVICE = {
  webcam: "Does this camera face you? The colour model expects one that you wear, so show it your hands first.",
  unseen: "No hands found. If yours are in view, show the model this light, or these gloves.",
};

const space = new Space($("space"));
const calibration = new Calibration();
const cards = Object.fromEntries(SIDES.map((side) => [side, makeCard(side)]));
let feed;
let chosen;
let stream;
let painted = []; // when, and how long after the viewer got the frame
let handsSeenAt = performance.now();

function makeCard(side) {
  const card = $("hand-card").content.firstElementChild.cloneNode(true);
  card.classList.add(side, "away");
  card.querySelector(".name").textContent = side === "left" ? "Left hand" : "Right hand";
  return $("hands").appendChild(card);
}

async function follow(name) {
  feed?.close();
  chosen = name;
  const wanted = name === undefined ? {} : { streams: [name], masks: true, frames: true };
  feed = new Feed(location.href, { ...wanted, onStatus: showStatus });
  if (name === undefined) return; // the first status names the streams
  for await (const result of feed) {
    await showResult(result);
    while (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
  }
}

function showStatus({ connected, service }) {
  const names = Object.keys(service?.streams ?? {});
  if (names.length && !names.includes(chosen)) follow(names[0]);
  if (names.length && names.join("/") !== [...$("streams").options].map((o) => o.value).join("/")) {
    $("streams").replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
    $("streams").hidden = false;
  }
  stream = service?.streams[chosen];
  const state = stream?.state ?? (connected ? "gone" : "cut");
  const trouble = TROUBLES[state];
  $("state").textContent = trouble?.[0] ?? "Live";
  $("state").classList.toggle("live", !trouble);
  $("trouble").hidden = !main.classList.toggle("stale", Boolean(trouble));
  $("trouble-title").textContent = trouble?.[0];
  $("trouble-text").textContent = [stream?.error, trouble?.[1]].filter(Boolean).join(". ");
  if (stream) {
    main.classList.toggle("color", !stream.models.pose);
    main.classList.toggle("depth", !stream.models.color);
    $("stage-title").textContent = stream.models.color ? "Colour" : "Depth";
  }
  $("no-images").hidden = !service || service.publishes_frames;
  $("calibrate").disabled = Boolean(trouble) || !service.publishes_frames || !stream.models.color;
  if (trouble) handsSeenAt = performance.now();
  showAdvice();
  showFigures();
}

function showAdvice() {
  const isUnseen = performance.now() - handsSeenAt > PATIENCE_MS;
  const advice = stream?.source === "webcam" ? ADVICE.webcam : isUnseen && ADVICE.unseen;
  $("advice").hidden = !advice || $("calibrate").disabled || stream.models.color !== "shipped";
  $("advice-text").textContent = advice;
}

function showFigures() {
  painted = painted.filter(({ at }) => at > performance.now() - RATE_WINDOW_MS);
  const hasFigures = painted.length > 1 && stream?.latency_ms;
  const delays = painted.map(({ delayMs }) => delayMs).sort((a, b) => a - b);
  $("rate").textContent = hasFigures
    ? `${Math.round((1000 * (painted.length - 1)) / (painted.at(-1).at - painted[0].at))} fps`
    : "–";
  $("latency").textContent = hasFigures
    ? `${Math.round(stream.latency_ms.p50 + delays[delays.length >> 1])} ms`
    : "–";
}

async function showResult(result) {
  const [color, depth] = await Promise.all(
    [result.color, result.depth].map((jpeg) => jpeg && createImageBitmap(jpeg)),
  );
  const shape = stream ?? { bones: [] };
  const isDepthOnly = main.classList.contains("depth");
  const pen = begin($("picture"), result, color ?? depth);
  if (isDepthOnly) drawSkeletons(pen, result, shape, 1);
  else drawMasks(pen, result);
  drawLabels(pen, result);
  if (result.joint_names) {
    if (!isDepthOnly) drawSkeletons(begin($("depth"), result, depth), result, shape, 1.4);
    space.show(result.hands, shape.bones);
  }
  calibration.showLive(result, color);
  color?.close();
  depth?.close();
  for (const side of SIDES) showHand(cards[side], result.hands.find((hand) => hand.side === side), result);
  $("picture").dataset.frame = result.frame;
  if (result.hands.length) handsSeenAt = performance.now();
  painted.push({ at: performance.now(), delayMs: Date.now() - 1000 * result.received });
}

function showHand(card, hand, result) {
  card.classList.toggle("away", !hand);
  const distance = hand?.joints ? ` · ${hand.joints[0][2].toFixed(2)} m away` : "";
  card.querySelector(".facts").textContent = hand ? `id ${hand.id}${distance}` : "not in view";
  for (const row of card.querySelectorAll("label")) {
    const value = hand?.[row.dataset.key];
    const lack = row.dataset.key === "confidence" || result.joint_names ? "–" : "needs depth";
    row.querySelector("progress").value = value ?? 0;
    row.querySelector("output").textContent = value === undefined ? lack : `${Math.round(100 * value)}%`;
  }
}

$("streams").onchange = () => follow($("streams").value);
$("calibrate").onclick = $("advice-calibrate").onclick = () => calibration.open(chosen);
[$("picture"), $("depth")].forEach(fitToLayout);
window.onhashchange = () => follow();
follow();
