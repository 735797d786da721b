import { load } from "./brain.mjs";
import { drawCurve, drawGame } from "./drawing.mjs";
import { pendulum } from "./pendulum.mjs";

const BUDGET_MS = 6, MOST_STEPS = 10; // of practice in each frame
const STEP_MS = 50, SAVE_MS = 2000, KEPT_EPISODES = 300, SOLVED = -250;
const element = (id) => document.getElementById(id);

const brain = await load(), practice = pendulum(), shown = pendulum();
let history = { steps: 0, returns: [] }, paused = false, held = false, torque = 0, shownAt = 0, savedAt = 0;

/** One step of an unseen pendulum, to learn from. */
function practise() {
  const obs = practice.obs(), action = brain.act(obs), { reward, truncated } = practice.step(action);
  brain.observe(obs, action, reward, practice.obs(), { truncated });
  brain.update();
  history.steps++;
  if (truncated) {
    history.returns = [...history.returns, practice.total].slice(-KEPT_EPISODES);
    practice.reset();
  }
}

// IndexedDB holds what has been learned. Where the browser forbids that, the page works, and forgets.
const result = (request) => new Promise((resolve, reject) => {
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});
let shelf;
try {
  const opening = indexedDB.open("pocketrl-pendulum");
  opening.onupgradeneeded = () => opening.result.createObjectStore("saves");
  const database = await result(opening);
  shelf = () => database.transaction("saves", "readwrite").objectStore("saves");
  const saved = await result(shelf().get("latest"));
  if (saved) {
    brain.restore(saved.state);
    history = saved.history;
  }
} catch (error) {
  console.warn("Starting afresh:", error);
}
const save = () => shelf?.().put({ state: brain.save(), history }, "latest");

function frame(now) {
  const deadline = performance.now() + BUDGET_MS;
  for (let i = 0; !paused && i < MOST_STEPS && performance.now() < deadline; i++) practise();
  if (!paused && now - savedAt > SAVE_MS) {
    savedAt = now;
    save();
  }

  if (now - shownAt >= STEP_MS) {
    shownAt = Math.max(shownAt + STEP_MS, now - STEP_MS);
    [torque] = held ? [0] : brain.best(shown.obs());
    if (!held && shown.step([torque]).truncated) shown.reset();
  }
  const recent = history.returns.slice(-5), mean = recent.reduce((a, b) => a + b, 0) / recent.length;
  const status = paused ? "Paused." : mean > SOLVED ? "It has learned. Reload, and it remembers." : "Learning…";
  if (element("status").textContent !== status) element("status").textContent = status;
  element("steps").textContent = history.steps.toLocaleString("en");
  element("return").textContent = recent.length ? Math.round(mean).toLocaleString("en").replace("-", "−") : "–";
  drawGame(element("game"), shown.angle - shown.spin * (STEP_MS - (now - shownAt)) / 1000, torque);
  drawCurve(element("curve"), history.returns);
  requestAnimationFrame(frame);
}

function drag(event) {
  const box = element("game").getBoundingClientRect();
  if (event.type === "pointerdown") element("game").setPointerCapture(event.pointerId);
  held = element("game").hasPointerCapture(event.pointerId) && event.buttons > 0;
  const angle = Math.atan2(event.clientX - box.x - box.width / 2, box.y + box.height / 2 - event.clientY);
  if (held) Object.assign(shown, { angle, spin: 0, time: 0 });
}
for (const type of ["pointerdown", "pointermove", "pointerup", "pointercancel"]) element("game").addEventListener(type, drag);

element("pause").onclick = () => {
  paused = !paused;
  element("pause").textContent = paused ? "Go on learning" : "Pause learning";
  save();
};
element("forget").onclick = () => {
  brain.reset(Date.now());
  practice.reset();
  history = { steps: 0, returns: [] };
  save();
};
document.addEventListener("visibilitychange", save);
requestAnimationFrame(frame);
