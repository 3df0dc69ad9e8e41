// The live page. Whatever comes from the service is set as text, never as markup.

import { clearEvents, logEvent, teach } from "./actions.js";
import { Calibration } from "./calibration.js";
import { showHands } from "./cards.js";
import { begin, drawLabels, drawMasks, drawSkeletons, fitToLayout } from "./drawing.js";
import { Feed, stateOf } from "./handwire.js";
import { Space } from "./space.js";

const $ = (id) => document.getElementById(id);
const main = document.querySelector("main");
const RATE_WINDOW_MS = 2000;
const PATIENCE_MS = 5000; // with no hand found, before calibration is suggested
const OWN_CAMERAS = ["webcam", "realsense"];
const TROUBLES = {
  starting: ["Starting", "The first start compiles its kernels, which takes some seconds."],
  waiting: ["Waiting", "The service starts when enough programs have subscribed."],
  absent: ["No camera", "The service keeps trying."],
  stalled: ["No camera", "The picture has stopped. The service keeps trying."],
  ended: ["Ended", "The source has played to its end."],
  failed: ["Failed", ""],
  stopped: ["Service stopped", "This page carries on when it is back."],
  gone: ["Service gone", "This page carries on when it is back. To start it: handwire serve SOURCE"],
  unknown: ["No stream", "The service has not named one yet."],
  disconnected: ["Viewer gone", "Run handwire view, and open the whole address that it prints."],
  refused: ["Refused", ""],
};

const space = new Space($("space"));
const calibration = new Calibration();
let feed;
let chosen;
let stream;
let status;
let painted = []; // when, and how long after the viewer got the frame
let handsSeenAt = performance.now();

async function follow(name) {
  feed?.close();
  chosen = name;
  if (name !== undefined) sessionStorage.stream = name;
  clear();
  const wanted = name === undefined ? {} : { streams: [name], masks: true, frames: true, onEvent: logEvent };
  const own = (feed = new Feed(location.href, { ...wanted, onStatus: takeStatus }));
  if (name === undefined) return; // the first status names the streams
  showStatus();
  for await (const result of own) {
    const pictures = await Promise.all(
      [result.color, result.depth].map((jpeg) => jpeg && createImageBitmap(jpeg)),
    );
    if (feed === own) showResult(result, ...pictures);
    for (const picture of pictures) picture?.close();
    while (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
  }
}

/** Nothing of one stream may stay on the page under another's name. */
function clear() {
  for (const canvas of [$("picture"), $("depth")]) begin(canvas, { width: 16, height: 9 });
  delete $("picture").dataset.frame;
  space.show([], []);
  clearEvents();
  showHands({ hands: [], joint_names: [] });
  painted = [];
  handsSeenAt = performance.now();
}

function takeStatus(news) {
  // A feed that was opened after the service stopped has not heard how it ended.
  status = { ...news, endings: news.service ? null : (news.endings ?? status?.endings) };
  const names = Object.keys(status.service?.streams ?? {});
  if (names.length && !names.includes(chosen)) follow(names.find((name) => name === sessionStorage.stream) ?? names[0]);
  if (names.length && names.join("/") !== [...$("streams").options].map((o) => o.value).join("/")) {
    $("streams").replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
    $("streams").hidden = false;
  }
  showStatus();
}

function showStatus() {
  const { service } = status;
  stream = service?.streams[chosen];
  const { state, error } = stateOf(status, chosen);
  const trouble = state === "running" ? null : (TROUBLES[state] ?? [state, ""]);
  $("state").textContent = trouble?.[0] ?? "Live";
  $("state").classList.toggle("live", !trouble);
  $("trouble").hidden = !main.classList.toggle("stale", Boolean(trouble));
  $("trouble-title").textContent = trouble?.[0];
  const advice = state === "stopped" && !status.connected ? TROUBLES.disconnected[1] : trouble?.[1];
  $("trouble-text").textContent = [error, advice].filter(Boolean).join(". ");
  $("model").textContent = stream ? modelsInUse(stream.models) : "–";
  calibration.showStreams(service?.streams ?? {});
  if (stream) {
    main.classList.toggle("color", !stream.models.pose);
    main.classList.toggle("depth", !stream.models.color);
    $("stage-title").textContent = stream.models.color ? "Colour" : "Depth";
  }
  $("no-images").hidden = !service || service.publishes_frames;
  const canFreeze = !trouble && service.publishes_frames && Boolean(stream.models.color);
  $("calibrate").disabled = !canFreeze && !calibration.has(chosen);
  if (trouble) {
    handsSeenAt = performance.now();
    showHands({ hands: [], joint_names: [] });
  }
  showAdvice(canFreeze);
  showFigures();
}

function modelsInUse(models) {
  return Object.values(models).filter((name) => name !== "shipped").join(", ") || "shipped";
}

function showAdvice(canFreeze) {
  const isUnseen = performance.now() - handsSeenAt > PATIENCE_MS;
  $("advice").hidden = !isUnseen || !canFreeze || stream.models.color !== "shipped";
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

/** People expect to see themselves as in a mirror, unless they have chosen otherwise. */
function turnOf(result) {
  const isMirrored = Boolean(stream?.mirrored);
  const facesUser = result.view === "facing" && OWN_CAMERAS.includes(stream?.source);
  $("mirror").checked = JSON.parse(sessionStorage[`mirror/${chosen}`] ?? null) ?? (facesUser || isMirrored);
  return new DOMMatrix().scale($("mirror").checked === isMirrored ? 1 : -1, 1).rotate(stream?.rotate ?? 0);
}

function showResult(result, color, depth) {
  const shape = stream ?? { bones: [] };
  const isDepthOnly = main.classList.contains("depth");
  const turn = turnOf(result);
  const pen = begin($("picture"), result, color ?? depth, turn);
  if (!isDepthOnly) drawMasks(pen, result);
  if (isDepthOnly || main.classList.contains("color")) drawSkeletons(pen, result, shape, 0.8);
  else drawSkeletons(begin($("depth"), result, depth, turn), result, shape, 1.4);
  drawLabels(pen, result);
  space.show(result.hands, shape.bones, turn);
  calibration.showLive(result, color, turn);
  showHands(result);
  $("picture").dataset.frame = result.frame;
  if (result.hands.length) handsSeenAt = performance.now();
  painted.push({ at: performance.now(), delayMs: Date.now() - 1000 * result.received });
}

$("teach").onsubmit = (event) => {
  event.preventDefault();
  teach(chosen);
};
$("mirror").onchange = () => (sessionStorage[`mirror/${chosen}`] = $("mirror").checked);
$("streams").onchange = () => follow($("streams").value);
$("calibrate").onclick = $("advice-calibrate").onclick = () => calibration.open(chosen);
[$("picture"), $("depth")].forEach(fitToLayout);
window.onhashchange = () => {
  status = undefined;
  follow();
};
follow();
