// Draws a result over the picture that it was found in.

export const SIDES = ["left", "right"];
export const colorOf = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const COLORS = Object.fromEntries(SIDES.map((side) => [side, colorOf(side)]));
const UNPLACED_PIXELS = 1280; // for a canvas that takes its size from the picture

const boxes = new Map();
const observer = new ResizeObserver((entries) => {
  for (const { target, contentRect } of entries) {
    boxes.set(target, [contentRect.width * devicePixelRatio, contentRect.height * devicePixelRatio]);
  }
});

/** For a canvas whose size the page's layout sets. */
export const fitToLayout = (canvas) => observer.observe(canvas);

/**
 * Clears the canvas to the picture, and returns a pen that works in the source's pixels.
 * `turn` is a DOMMatrix that makes the picture upright, and may mirror it.
 */
export function begin(canvas, { width, height }, picture, turn = new DOMMatrix()) {
  // As many pixels as are shown: more would cost time, and fewer would blur the lines.
  const [across, down] = boxes.get(canvas) ?? [UNPLACED_PIXELS, UNPLACED_PIXELS];
  const shown = Math.abs(turn.a) > 0.5 ? [width, height] : [height, width];
  const scale = Math.min(across / shown[0], down / shown[1]);
  const size = shown.map((side) => Math.max(Math.round(side * scale), 1));
  if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
  const pen = canvas.getContext("2d", { alpha: false });
  const toMiddle = new DOMMatrix().translate(size[0] / 2, size[1] / 2).scale(scale);
  pen.setTransform(toMiddle.multiply(turn).translate(-width / 2, -height / 2));
  pen.lineCap = pen.lineJoin = "round";
  pen.fillStyle = "#090b0f";
  if (picture) pen.drawImage(picture, 0, 0, width, height);
  else pen.fillRect(0, 0, width, height);
  return pen;
}

export function drawMasks(pen, result) {
  const unit = result.width / 640;
  const areas = { left: new Path2D(), right: new Path2D() };
  for (const { value, x, y, length } of result.mask?.runs() ?? []) {
    areas[SIDES[(value - 1) % 2]].rect(x, y, length, 1);
  }
  pen.globalAlpha = 0.62;
  for (const side of SIDES) {
    pen.fillStyle = COLORS[side];
    pen.fill(areas[side]);
  }
  pen.globalAlpha = 1;
  for (const hand of result.hands) {
    pen.strokeStyle = COLORS[hand.side];
    pen.lineWidth = 1.3 * unit;
    pen.beginPath();
    for (const [x, y] of hand.outline) pen.lineTo(x + 0.5, y + 0.5);
    pen.closePath();
    pen.stroke();
  }
}

/** The side is written as well as coloured. */
export function drawLabels(pen, result) {
  const toCanvas = pen.getTransform();
  // At least 13 CSS pixels high, however far the page shrinks the canvas, and never mirrored.
  const { width, height, clientWidth, clientHeight } = pen.canvas;
  const shrinking = Math.max(width / (clientWidth || width), height / (clientHeight || height));
  const unit = Math.max(width / 640, 1.3 * shrinking);
  pen.save();
  pen.resetTransform();
  pen.font = `600 ${10 * unit}px system-ui, sans-serif`;
  pen.textAlign = "center";
  pen.textBaseline = "middle";
  const placed = [];
  for (const hand of result.hands) {
    const text = [hand.side === "left" ? "Left" : "Right", hand.gesture].filter(Boolean).join(" · ");
    const half = pen.measureText(text).width / 2 + 8 * unit;
    const [left, top, wide, high] = hand.box;
    const places = [hand.centre, [left, top], [left + wide, top + high]];
    const [centre, ...corners] = places.map(([x, y]) => toCanvas.transformPoint({ x, y }));
    const x = Math.min(Math.max(centre.x, half), width - half);
    let y = Math.max(Math.min(corners[0].y, corners[1].y) - 14 * unit, 11 * unit);
    // The labels of hands that are close together go one below the other.
    const covers = (other) => Math.abs(other.x - x) < other.half + half && Math.abs(other.y - y) < 17 * unit;
    while (placed.some(covers)) y += 2 * unit;
    placed.push({ x, y, half });
    pen.fillStyle = COLORS[hand.side];
    pen.beginPath();
    pen.roundRect(x - half, y - 8 * unit, 2 * half, 16 * unit, 8 * unit);
    pen.fill();
    pen.fillStyle = "#0d1015";
    pen.fillText(text, x, y + 0.5 * unit);
  }
  pen.restore();
}

export function drawSkeletons(pen, result, { bones }, weight) {
  const unit = (weight * result.width) / 640;
  for (const hand of result.hands.filter(({ keypoints }) => keypoints)) {
    const points = hand.keypoints.map(([x, y]) => [x + 0.5, y + 0.5]);
    pen.beginPath();
    for (const [from, to] of bonesOf(hand, bones)) {
      pen.moveTo(...points[from]);
      pen.lineTo(...points[to]);
    }
    for (const [color, width] of [["#090b0f", 4], [COLORS[hand.side], 2.2]]) {
      pen.strokeStyle = color;
      pen.lineWidth = width * unit;
      pen.stroke();
    }
    pen.fillStyle = "#fff";
    for (const point of points) {
      pen.beginPath();
      pen.arc(...point, 1.7 * unit, 0, 2 * Math.PI);
      pen.fill();
    }
  }
}

/** Each has a dark rim, so that it shows on a mask of its own colour. */
export function drawStrokes(pen, strokes, size) {
  for (const { label, width, points } of strokes) {
    pen.beginPath();
    pen.moveTo(points[0][0] * size.width + 0.01, points[0][1] * size.height);
    for (const [x, y] of points) pen.lineTo(x * size.width, y * size.height);
    for (const [color, share] of [["#090b0f", 1], [colorOf(label), 0.8]]) {
      pen.strokeStyle = color;
      pen.lineWidth = share * width * size.width;
      pen.stroke();
    }
  }
}

/** After a change of model, the stream's description can lag its results by a heartbeat. */
export const bonesOf = (hand, bones) => bones.filter((ends) => ends.every((i) => hand.joints[i]));
