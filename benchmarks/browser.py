"""Drives examples/web in headless Chromium: `python benchmarks/browser.py` prints its speed, and redraws its picture.

It needs Debian's chromium and `pip install playwright ziglang`.
"""

import shutil
import sys
import tempfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

from playwright.sync_api import sync_playwright

from pocketrl import SAC
from pocketrl.export import web

ROOT = Path(__file__).resolve().parents[1]

# Milliseconds that the page's own code takes in each frame.
FRAME_TIMER = """
const request = requestAnimationFrame;
window.busy = [];
window.requestAnimationFrame = (frame) => request((now) => {
  const began = performance.now();
  frame(now);
  busy.push(performance.now() - began);
});
"""
UPRIGHT = "() => game.getContext('2d').getImageData(game.width / 2, 0.12 * game.height, 1, 1).data[1] > 200"
UPDATE_TIMER = """async (name) => {
  const brain = await (await import(name)).load(), game = (await import("./pendulum.mjs")).pendulum(), times = [];
  for (let round = 0; round < 10; round++) {
    const began = performance.now();
    for (game.reset(); game.time < 200; brain.update()) {
      const obs = game.obs(), action = brain.act(obs), { reward, truncated } = game.step(action);
      brain.observe(obs, action, reward, game.obs(), { truncated });
    }
    times.push((performance.now() - began) / 200);
  }
  return Math.min(...times.slice(6));
}"""


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@contextmanager
def example_page(folder, **options):
    """The page in `folder`, served from this machine. Yields it, the addresses that it asked for, and its errors."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as server, sync_playwright() as driver:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page, asked, errors = (
            driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(**options),
            [],
            [],
        )
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", errors.append)
        page.on("console", lambda message: "getImageData" in message.text or errors.append(message.text))
        page.add_init_script(FRAME_TIMER)
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        yield page, asked, errors
        server.shutdown()


def until_learned(page):
    page.get_by_text("It has learned").wait_for(timeout=180_000)
    return int(page.inner_text("#steps").replace(",", ""))


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, agent = shutil.copytree(ROOT / "examples" / "web", Path(name, "web")), SAC.for_env("pendulum")
        agent.export(folder / "brain.mjs", learner=True)
        with mock.patch.object(web, "SIMD", "-mno-simd128"):
            agent.export(folder / "plain.mjs", learner=True)
        with example_page(folder, viewport={"width": 1060, "height": 640}) as (page, *_):
            steps, busy = until_learned(page), sorted(page.evaluate("busy"))
            page.wait_for_timeout(4000)
            page.wait_for_function(f"() => !({UPRIGHT})()")  # so that the picture is early in an episode
            page.wait_for_function(UPRIGHT)
            page.wait_for_timeout(1500)
            page.screenshot(path=ROOT / "docs" / "images" / "web.png")
            page.click("#pause")
            simd, plain = (page.evaluate(UPDATE_TIMER, f"./{name}.mjs") for name in ("brain", "plain"))
    slow = busy[len(busy) * 99 // 100]
    print(f"Learned in {steps:,} steps. Work in a frame: median {busy[len(busy) // 2]:.1f} ms, 99% {slow:.1f} ms")
    print(f"A step takes {simd:.2f} ms, or {plain:.2f} ms without SIMD: {plain / simd:.1f}× (target 2.5×)")
    return plain < 2.5 * simd or slow > 1000 / 60


if __name__ == "__main__":
    sys.exit(main())
