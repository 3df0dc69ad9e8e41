// The log of events, and the form that teaches a gesture.

import { bytesOf } from "./handwire.js";

const $ = (id) => document.getElementById(id);
const LOGGED = 4;
const COUNTDOWN_S = 3;

export function logEvent({ type, side, name }) {
  const item = document.createElement("li");
  item.className = side ?? "";
  item.textContent = [side, type.replace("_", " "), name].filter(Boolean).join(" · ");
  $("events").replaceChildren(item, ...[...$("events").children].slice(0, LOGGED - 1));
}

export const clearEvents = () => $("events").replaceChildren();

export async function teach(stream) {
  const say = (text) => ($("teach-guide").textContent = text);
  const name = $("teach-name").value.trim();
  $("teach-go").disabled = true;
  try {
    for (let left = COUNTDOWN_S; left; left--) {
      say(`Make the pose and raise it. ${left}`);
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
    say("Hold it, and turn it a little.");
    const query = new URLSearchParams({ token: location.hash.slice(1), stream, name });
    const response = await fetch(`calibration/teach?${query}`, { method: "POST" });
    if (!response.ok) throw new Error(await response.text());
    const { model, names } = await response.json();
    $("teach-save").href = URL.createObjectURL(new Blob([bytesOf(model)]));
    $("teach-save").hidden = false;
    say(`In use until the service restarts: ${names.join(", ")}.`);
  } catch (error) {
    say(`That did not work: ${error.message}`);
  } finally {
    $("teach-go").disabled = false;
  }
}
