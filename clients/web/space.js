// The hands in 3D, to be turned by pointer or keyboard.

import { SIDES, bonesOf, colorOf } from "./drawing.js";

const EYE_M = 1.1;
const BONE_M = 0.0075;
const HAND_REACH_M = 0.11;
const HOME = { yaw: -0.35, pitch: 0.25 };
const TURNS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Space {
  #view = { ...HOME };
  #hands = [];
  #bones = [];
  #colors = Object.fromEntries(SIDES.map((side) => [side, colorOf(side)]));

  constructor(canvas) {
    this.canvas = canvas;
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = (event) => {
      if (event.buttons) this.#turn(event.movementX / 120, event.movementY / 120);
    };
    canvas.onkeydown = (event) => {
      if (!TURNS[event.key]) return;
      event.preventDefault();
      this.#turn(...TURNS[event.key].map((step) => 0.15 * step));
    };
    canvas.ondblclick = () => {
      this.#view = { ...HOME };
      this.#draw();
    };
    new ResizeObserver(([{ contentRect }]) => {
      canvas.width = contentRect.width * devicePixelRatio;
      canvas.height = contentRect.height * devicePixelRatio;
      this.#draw();
    }).observe(canvas);
  }

  /** `turn` is the picture's DOMMatrix, so that the hands lie as they do there. */
  show(hands, bones, turn = new DOMMatrix()) {
    const turned = ([x, y, z]) => [turn.a * x + turn.c * y, turn.b * x + turn.d * y, z];
    this.#hands = hands
      .filter((hand) => hand.joints)
      .map((hand) => ({ ...hand, joints: hand.joints.map(turned) }));
    this.#bones = bones;
    this.#draw();
  }

  #turn(yaw, pitch) {
    this.#view.yaw += yaw;
    this.#view.pitch = Math.min(Math.max(this.#view.pitch + pitch, -1.5), 1.5);
    this.#draw();
  }

  /** Each hand turns about its own middle, in a place of its own, so both stay large. */
  #draw() {
    const { width, height } = this.canvas;
    const pen = this.canvas.getContext("2d");
    pen.clearRect(0, 0, width, height);
    pen.lineCap = "round";
    const count = this.#hands.length;
    const isWide = width > 0.8 * height;
    const cell = isWide ? [width / count, height] : [width, height / count];
    const zoom = Math.min(...cell) / (2.4 * HAND_REACH_M);
    this.#hands.forEach((hand, index) => {
      const place = cell.map((side, axis) => side * (0.5 + index * (isWide === (axis === 0))));
      const middle = [0, 1, 2].map(
        (axis) => hand.joints.reduce((sum, joint) => sum + joint[axis], 0) / hand.joints.length,
      );
      const project = (point) => this.#project(point, place, zoom);
      drawFloor(pen, project);
      const joints = hand.joints.map((joint) => project(joint.map((v, axis) => v - middle[axis])));
      const bones = bonesOf(hand, this.#bones).map((ends) => ends.map((end) => joints[end]));
      drawHand(pen, joints, bones, this.#colors[hand.side]);
    });
  }

  #project([x, y, z], [left, top], zoom) {
    const { yaw, pitch } = this.#view;
    [x, z] = [x * Math.cos(yaw) - z * Math.sin(yaw), x * Math.sin(yaw) + z * Math.cos(yaw)];
    [y, z] = [y * Math.cos(pitch) - z * Math.sin(pitch), y * Math.sin(pitch) + z * Math.cos(pitch)];
    const scale = (zoom * EYE_M) / (EYE_M + z);
    return { x: left + x * scale, y: top + y * scale, z, scale };
  }
}

function line(pen, from, to, color, width) {
  pen.strokeStyle = color;
  pen.lineWidth = width;
  pen.beginPath();
  pen.moveTo(from.x, from.y);
  pen.lineTo(to.x, to.y);
  pen.stroke();
}

/** A grid of 2 cm. */
function drawFloor(pen, project) {
  const [edge, y] = [0.08, HAND_REACH_M];
  for (let step = -edge; step <= edge + 1e-6; step += 0.02) {
    line(pen, project([step, y, -edge]), project([step, y, edge]), "#303a48", 1);
    line(pen, project([-edge, y, step]), project([edge, y, step]), "#303a48", 1);
  }
}

function drawHand(pen, joints, bones, color) {
  const farness = ([from, to]) => Math.max(from.z, to.z) - (from === to ? BONE_M : 0); // joints cap their bones
  const parts = [...bones, ...joints.map((joint) => [joint, joint])];
  for (const [from, to] of parts.sort((a, b) => farness(b) - farness(a))) {
    const width = BONE_M * from.scale * (from === to ? 1.35 : 1);
    const light = Math.min(Math.max(85 - 600 * farness([from, to]), 45), 100);
    const end = { x: to.x + 0.01, y: to.y }; // a line of no length is not drawn
    if (from !== to) line(pen, from, end, "#161b23", width + 3);
    line(pen, from, end, `color-mix(in srgb, ${from === to ? "#fff" : color} ${light}%, #161b23)`, width);
  }
}
