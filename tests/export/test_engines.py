"""The web module, the shared libraries and the example page. They need a C toolchain's first build, which is slow."""

import json
import runpy
import shutil
import struct
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

from pocketrl import DQN, PPO

pytestmark = pytest.mark.cross

ROOT = Path(__file__).parents[2]
ARENA = spaces.Dict(
    foes=spaces.Sequence(spaces.Box(-1, 1, (2,))),
    map=spaces.Box(0, 255, (6, 6), np.uint8),
    pair=spaces.Tuple([spaces.Discrete(3, start=5), spaces.MultiBinary(2)]),
)
ENEMY = spaces.Dict(fire=spaces.Discrete(3), move=spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.Box(0, 1, (1, 2))]))
CASES = {
    "recurrent": (PPO, ARENA, ENEMY, {"recurrent": True, "rollout_steps": 8, "sequence_steps": 4, "batch_size": 8}),
    "frames": (DQN, ARENA, spaces.Discrete(3), {"frames": 2, "warmup": 4, "batch_size": 4, "buffer_size": 30}),
}
SCRIPT = """
import { readFileSync, writeFileSync } from "fs";
import { load } from "./brain.mjs";
const seen = JSON.parse(readFileSync("seen.json")), brain = await load(), mask = [true, false, 1];
const play = (life) => seen.map((obs) => life.act(obs, mask)), played = play(brain.episode());
const live = { ...seen[0] }, acted = seen.slice(1).map((next, i) => {
  const action = brain.act(live, mask);
  Object.assign(live, next);
  brain.observe(i % 2 ? seen[i] : live, action, i % 3, live, { terminated: i % 5 == 4, mask, nextMask: mask });
  brain.update();
  return action;
});
const saved = brain.save(), other = await load();
const refusals = [
  () => brain.policy(seen[0]),
  () => brain.act({ ...seen[0], map: [1, 2] }),
  () => brain.act({ ...seen[0], pair: [5] }),
  () => brain.act({ ...seen[0], pair: [9, [0, 0]] }),
  () => brain.act({ ...seen[0], foes: Array(9).fill([0, 0]) }),
  () => brain.act(seen[0], [1, 1]),
  () => brain.observe(seen[0], acted[0], NaN, seen[1]),
  () => brain.observe(seen[0], acted[0], 0, seen[1], { done: true }),
  () => brain.restore(saved.slice(0, -8)),
].map((call) => { try { call(); } catch (error) { return error.message; } });
other.restore(brain.save());
writeFileSync("state.bin", other.save());
const guest = brain.character();
guest.observe(seen[0], acted[0], 1, seen[1]);
brain.restore(saved);
guest.observe(seen[1], acted[0], 10, seen[2], { terminated: true });
writeFileSync("guest.bin", brain.save());
console.log(JSON.stringify({ played, acted, best: play(other.bestEpisode()), refusals }));
"""


def plain(value):
    return json.loads(json.dumps(value, default=lambda x: x.tolist()))


def close(ours, theirs):
    if isinstance(ours, dict):
        return ours.keys() == theirs.keys() and all(close(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, list):
        return len(ours) == len(theirs) and all(map(close, ours, theirs, strict=True))
    return abs(ours - theirs) < 2e-3


@pytest.mark.parametrize("case", CASES)
def test_the_web_module_acts_and_learns_as_python_does(case, tmp_path, run):
    kind, space, action_space, settings = CASES[case]
    agent, mask = kind(space, action_space, hidden=(6,), channels=(2,), max_items=3, **settings), [1, 0, 1]
    agent.export(tmp_path / "brain.mjs", learner=True)
    space.seed(0)
    seen = [obs | {"foes": obs["foes"][:3]} for obs in (space.sample() for _ in range(20))]
    (tmp_path / "seen.json").write_text(json.dumps(plain(seen)))
    (tmp_path / "main.mjs").write_text(SCRIPT)
    found, twin, acted = json.loads(run("node", "main.mjs", cwd=tmp_path)), agent.rebuilt(), []
    for i, (obs, following) in enumerate(pairwise(seen)):
        acted.append(twin.act(obs, mask))
        twin.observe(obs, acted[-1], i % 3, following, terminated=i % 5 == 4, mask=mask, next_mask=mask)
    learned = agent.imported(tmp_path / "state.bin")
    assert close(found["acted"], plain(acted)) and learned.updates == twin.updates > 0
    assert 10 in agent.imported(tmp_path / "guest.bin").state()["recent_returns"].numpy()  # a new episode, so not 11
    for name, life in (("played", agent.episode(learn=False)), ("best", learned.episode(learn=False))):
        assert close(found[name], plain([life.act(obs, mask) for obs in seen]))
    words = (
        "has memory",
        "obs.map has 2",
        "obs.pair.1 is missing",
        "outside",
        "at most 3",
        "needs 3",
        "reward",
        "fifth",
        "damaged",
    )
    assert all(word in message for word, message in zip(words, found["refusals"], strict=True)), found["refusals"]


GAME = """
class Game {
    static void Main() {
        var learner = new MyBot.Learner();
        var other = new MyBot.Character();
        for (int i = 0; i < 30; i++) {
            float[] obs = {i / 30f, 1};
            var who = i % 2 == 0 ? other : null;
            var action = learner.Act(obs, character: who);
            obs[1] = -1;
            try { learner.Observe(obs, action, float.NaN, obs, character: who); } catch (System.ArgumentException) {}
            learner.Observe(obs, action, 1, obs, character: who);
            obs[1] = 1;
            learner.Update();
            System.Console.WriteLine(MyBot.Policy(obs, new byte[] {1, 1, (byte)(i % 2)})[0]);
        }
        var again = new MyBot.Learner();
        again.Restore(learner.Save());
        System.IO.File.WriteAllBytes("state.bin", again.Save());
        learner.Restore(again.Save());
        learner.Observe(new float[2], new int[1], 10, new float[2], terminated: true);
        System.IO.File.WriteAllBytes("restored.bin", learner.Save());
        try { MyBot.Policy(new float[5]); } catch (System.ArgumentException) { System.Console.WriteLine(-1); }
    }
}
"""


def test_csharp_calls_the_library(tmp_path, run):
    agent = DQN(spaces.Box(-1, 1, (2,)), spaces.Discrete(3), hidden=(8,), warmup=4, batch_size=4, buffer_size=20)
    exported = agent.export(tmp_path, "library", learner=True, target="Linux", prefix="my_bot")
    assert [path.name for path in exported.paths] == ["libmy_bot.so", "my_bot.h", "MyBot.cs"]
    (tmp_path / "Game.cs").write_text(GAME)
    run("mcs", "-warnaserror", "Game.cs", "MyBot.cs", cwd=tmp_path)
    actions = list(map(int, run("mono", "Game.exe", cwd=tmp_path).split()))
    assert actions == [*(agent.policy([i / 30, 1], [1, 1, i % 2]) for i in range(30)), -1]
    learned = agent.imported(tmp_path / "state.bin")
    assert learned.updates == 13
    assert agent.imported(tmp_path / "restored.bin").progress().mean_return == 10  # a new episode, so not 25
    assert [set(learned.state()[f"experience.{name}"].numpy()[1:, 1]) for name in ("obs", "next_obs")] == [{1}, {-1}]


def test_libraries_for_windows_and_macos_have_their_systems_form(tmp_path, run):
    agent = PPO(spaces.Box(-1, 1, (2,)), spaces.Discrete(3), hidden=(8,), frames=2)
    for _ in range(2):  # the second replaces the first
        agent.export(tmp_path / "policy.dll")
    assert "policy_policy" in run("objdump", "-p", tmp_path / "policy.dll")
    run("mcs", "-warnaserror", "-target:library", "PolicyAgent.cs", cwd=tmp_path)
    data = agent.export(tmp_path, "library", target="macos").paths[0].read_bytes()
    assert struct.unpack_from(">2I", data) == (0xCAFEBABE, 2)
    for place, processor in enumerate((0x1000007, 0x100000C)):
        kind, _, offset, size, _ = struct.unpack_from(">5I", data, 8 + 20 * place)
        assert (kind, *struct.unpack_from("<2I", data, offset)) == (processor, 0xFEEDFACF, processor)
        assert b"_brain_policy" in data[offset : offset + size]


def test_the_page_learns_remembers_and_asks_for_nothing_else():
    if shutil.which("chromium") is None:
        pytest.skip("chromium isn't installed")
    browser, folder = runpy.run_path(str(ROOT / "benchmarks" / "browser.py")), ROOT / "examples" / "web"
    with browser["example_page"](folder, viewport={"width": 360, "height": 700}) as (page, asked, errors):
        page.get_by_text("Learning…").wait_for()
        assert browser["until_learned"](page) > 1000
        page.click("#pause")
        page.get_by_text("Paused").wait_for()
        steps = int(page.inner_text("#steps").replace(",", ""))
        page.wait_for_timeout(500)
        page.reload()
        page.get_by_text("Loading").wait_for(state="detached")
        page.click("#pause")
        assert int(page.inner_text("#steps").replace(",", "")) >= steps
        page.wait_for_function(browser["UPRIGHT"])
        assert page.evaluate("() => document.documentElement.scrollWidth") == 360
        assert {url.removeprefix(page.url) for url in asked} <= {"", *(path.name for path in folder.iterdir())}
        assert errors == []
