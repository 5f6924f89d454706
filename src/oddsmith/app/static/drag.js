// Moves a threshold by pointer or by keyboard. The line follows at once, and the server the rest.
import { act } from "./app.js";

const KEYS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1, PageDown: -10, PageUp: 10 };

function scaleOf(line) {
  const [start, end, decimals] = JSON.parse(line.dataset.scale);
  const [low, high, now] = ["min", "max", "now"].map(each => Number(line.getAttribute(`aria-value${each}`)));
  const vertical = line.getAttribute("aria-orientation") === "vertical";
  return { start, end, low, high, now, vertical, step: 10 ** -decimals };
}

function move(line, wanted) {
  const { start, end, low, high, now, vertical, step } = scaleOf(line);
  const stops = Math.min(Math.max(Math.round(wanted / step), Math.ceil(low / step)), Math.floor(high / step));
  const value = Number((stops * step).toPrecision(14));
  if (value === now) return;
  const at = start + ((value - low) / (high - low)) * (end - start);
  line.setAttribute("transform", vertical ? `translate(0 ${at})` : `translate(${at} 0)`);
  line.setAttribute("aria-valuenow", value);
  line.querySelector("text").textContent = `≥ ${value}`;
  act(line, "move_threshold", Number(line.dataset.key), String(value), true);
}

document.addEventListener("pointerdown", event => event.target.closest(".threshold")?.setPointerCapture(event.pointerId));
document.addEventListener("pointermove", event => {
  const line = event.target.closest?.(".threshold");
  if (!line?.hasPointerCapture(event.pointerId)) return;
  const { start, end, low, high, vertical } = scaleOf(line);
  const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(line.ownerSVGElement.getScreenCTM().inverse());
  move(line, low + (((vertical ? point.y : point.x) - start) / (end - start)) * (high - low));
});
document.addEventListener("keydown", event => {
  if (!event.target.matches(".threshold") || !(event.key in KEYS)) return;
  event.preventDefault();
  const { now, step } = scaleOf(event.target);
  move(event.target, now + KEYS[event.key] * step);
});
