// One card for each hand, and a faint one for a side that has no hand in view.

import { SIDES } from "./drawing.js";

const $ = (id) => document.getElementById(id);
let cards = new Map(); // by the hand's id, or by side for a faint one

export function showHands({ hands }) {
  const earlier = cards;
  cards = new Map();
  for (const side of SIDES) {
    const ofSide = hands.filter((hand) => hand.side === side).sort((a, b) => a.id - b.id);
    for (const hand of ofSide.length ? ofSide : [null]) {
      const key = hand?.id ?? side;
      cards.set(key, earlier.get(key) ?? $("hand-card").content.firstElementChild.cloneNode(true));
      fill(cards.get(key), side, hand);
    }
  }
  if ([...cards.keys()].join() !== [...earlier.keys()].join()) $("hands").replaceChildren(...cards.values());
}

function fill(card, side, hand) {
  card.className = `panel hand ${side}${hand ? "" : " away"}`;
  card.querySelector(".name").textContent = [side === "left" ? "Left hand" : "Right hand", hand?.gesture]
    .filter(Boolean)
    .join(" · ");
  const distance = hand?.joints ? ` · ${hand.joints[0][2].toFixed(2)} m away` : "";
  card.querySelector(".facts").textContent = hand ? `id ${hand.id}${distance}` : "not in view";
  for (const row of card.querySelectorAll("label")) {
    const value = hand?.[row.dataset.key];
    row.querySelector("progress").value = value ?? 0;
    row.querySelector("output").textContent = value === undefined ? "–" : `${Math.round(100 * value)}%`;
  }
}
