const INK = "#e5e9f2", FAINT = "#93a0b8", GRID = "#2a3550", ACCENT = "#2dd4bf", MOTOR = "#fbbf24";

/** A cleared context whose units are CSS pixels, and its size. */
function sheet(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas, pen = canvas.getContext("2d");
  const pixels = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) [canvas.width, canvas.height] = pixels;
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  pen.lineCap = pen.lineJoin = "round";
  return [pen, width, height];
}

function stroke(pen, colour, width, trace) {
  Object.assign(pen, { strokeStyle: colour, lineWidth: width }).beginPath();
  trace();
  pen.stroke();
}

const line = (pen, colour, width, points) => stroke(pen, colour, width, () => points.forEach((at) => pen.lineTo(...at)));

export function drawGame(canvas, angle, torque) {
  const [pen, width, height] = sheet(canvas), size = 0.38 * Math.min(width, height), top = -Math.PI / 2;
  const hub = [width / 2, height / 2], tip = [hub[0] + size * Math.sin(angle), hub[1] - size * Math.cos(angle)];
  stroke(pen, GRID, 2, () => pen.arc(...hub, size, 0, 7));
  line(pen, INK, size / 12, [hub, tip]);
  stroke(pen, Math.cos(angle) > 0.97 ? ACCENT : FAINT, size / 7, () => pen.arc(...tip, size / 15, 0, 7));
  stroke(pen, MOTOR, size / 24, () => pen.arc(...hub, size / 5, top, top + 1.2 * torque, torque < 0));
}

export function drawCurve(canvas, returns) {
  const [pen, width, height] = sheet(canvas), left = 56, episodes = Math.max(returns.length, 40);
  const y = (value) => 16 + (Math.min(-value, 1800) / 1800) * (height - 44);
  Object.assign(pen, { fillStyle: FAINT, font: "12px system-ui, sans-serif", textAlign: "right", textBaseline: "middle" });
  for (const value of [0, -600, -1200, -1800]) {
    line(pen, GRID, 1, [[left, y(value)], [width - 14, y(value)]]);
    pen.fillText(value.toLocaleString("en").replace("-", "−"), left - 8, y(value));
  }
  pen.fillText("Return of each practice episode", width - 14, height - 13);
  line(pen, ACCENT, 2, returns.map((value, i) => [left + (i / (episodes - 1)) * (width - left - 14), y(value)]));
}
