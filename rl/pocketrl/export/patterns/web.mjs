/* Exported by pocketrl: const brain = await load(); brain.policy(obs, mask). The types beside it have the rest. */

const SIZES = @sizes@;
const OBS = SIZES.observation.at(-1).stop, ACTION = SIZES.action.at(-1).stop;
const OBS_BYTES = OBS * @obs@.BYTES_PER_ELEMENT; //? learner

/** Write the numbers of `value`, however they nest, into `row` from `at` on. Returns where they end. */
function flatten(value, row, at) {
  if (typeof value === "number" || typeof value === "boolean") {
    row[at] = value;
    if (row instanceof Int32Array && row[at] !== +value) throw new Error(`${value} isn't one of the actions`);
    return at + 1;
  }
  if (typeof value !== "object" || typeof value?.length !== "number") {
    throw new Error(`${value} (${typeof value}) isn't a number`);
  }
  for (let i = 0; i < value.length; i++) at = flatten(value[i], row, at);
  return at;
}

function pack(leaves, value, row, offset, what) {
  for (const { path, start, stop, item } of leaves) {
    const part = path.reduce((outer, key) => outer?.[key], value), first = offset + start;
    const refuse = (why) => { throw new Error(`${[what, ...path].join(".")} ${why}`); };
    if (part === undefined || part === null) refuse("is missing");
    if (item) {
      const width = item.at(-1).stop, most = (stop - start - 1) / width;
      if (!(part.length <= most)) refuse(`must be a list of at most ${most} items`);
      row.fill(0, first, offset + stop)[first] = part.length;
      for (let i = 0; i < part.length; i++) pack(item, part[i], row, first + 1 + i * width, `an item of ${what}`);
    } else {
      const count = flatten(part, row, first) - first;
      if (count !== stop - start) refuse(`has ${count} numbers where ${stop - start} are needed`);
    }
  }
}

function shaped(row, at, [length, ...inner]) {
  const size = inner.reduce((a, b) => a * b, 1);
  return length === undefined ? row[at] : Array.from({ length }, (_, i) => shaped(row, at + i * size, inner));
}

function unpack(row) {
  const top = {};
  for (const { path, tuples, shape, start } of SIZES.action) {
    let outer = top, key = "action";
    path.forEach((next, depth) => { [outer, key] = [(outer[key] ??= tuples[depth] ? [] : {}), next]; });
    outer[key] = shaped(row, start, shape);
  }
  return top.action;
}

export async function load() {
  const { instance } = await WebAssembly.instantiate(Uint8Array.from(atob(CODE), (char) => char.charCodeAt(0)));
  const c = instance.exports, PAGE = 65536;
  c._initialize();

  // Everything lies in pages of its own, after the program's.
  let end = c.memory.buffer.byteLength;
  const reserve = (bytes) => (end += Math.ceil(bytes / 16) * 16) - Math.ceil(bytes / 16) * 16;
  const reach = (address) => c.memory.grow(Math.max(Math.ceil((address - c.memory.buffer.byteLength) / PAGE), 0));
  const [obsAt, nextAt, actionAt] = [OBS, OBS, ACTION].map((count) => reserve(8 * count));
  const [maskAt, nextMaskAt, ownAt] = [SIZES.mask, SIZES.mask, Math.max(SIZES.memory, SIZES.character)].map(reserve);
  const state = reserve(SIZES.state); //? learner
  reach(end);

  const bytes = (at, count) => new Uint8Array(c.memory.buffer, at, count);
  const actions = () => new @action@(c.memory.buffer, actionAt, ACTION);

  function check(code) {
    if (!code) return;
    const text = bytes(c.brain_error(code));
    throw new Error(String.fromCharCode(...text.subarray(0, text.indexOf(0))));
  }

  function seen(obs, at) {
    pack(SIZES.observation, obs, new @obs@(c.memory.buffer, at, OBS), 0, "obs");
    return at;
  }

  function legal(mask, at) {
    if (mask === undefined || mask === null) return 0;
    const flags = [];
    if (flatten(mask, flags, 0) !== SIZES.mask) throw new Error(`a mask needs ${SIZES.mask} flags, not ${flags.length}`);
    bytes(at, SIZES.mask).set(flags.map(Boolean));
    return at;
  }

  /** Make a call that works on one character's own bytes. */
  function using(own, call) {
    bytes(ownAt, own.length).set(own);
    check(call());
    own.set(bytes(ownAt, own.length));
  }

  function player(decide) {
    const own = new Uint8Array(SIZES.memory);
    return {
      act(obs, mask) {
        using(own, () => decide(...(SIZES.memory ? [ownAt] : []), seen(obs, obsAt), legal(mask, maskAt), actionAt));
        return unpack(actions());
      },
    };
  }

  function forgetful(decide, name) {
    if (!SIZES.memory) return player(decide).act;
    return () => { throw new Error(`this agent has memory: call ${name}() as each episode starts, and then its act`); };
  }

  const brain = { policy: forgetful(c.brain_policy, "episode"), episode: () => player(c.brain_policy) };
  return brain; //? no learner
//? learner {

  let era = 0; // counts restores and resets, after which no character's episode is the one that the state knows

  function character() {
    const kept = new Uint8Array(SIZES.character);
    let born = era;
    const own = () => (born === era ? kept : ((born = era), kept.fill(0)));
    let acted = {}; // the values of its last act, and what they then held, since a game may change them in place
    return {
      act(obs, mask) {
        using(own(), () => c.brain_act_as(state, ownAt, seen(obs, obsAt), legal(mask, maskAt), actionAt));
        acted = { obs, mask, row: bytes(obsAt, OBS_BYTES).slice(), flags: bytes(maskAt, SIZES.mask).slice() };
        return unpack(actions());
      },
      observe(obs, action, reward, nextObs, outcome) {
        const { terminated, truncated, mask, nextMask, ...rest } = (outcome ??= {});
        if (typeof outcome !== "object" || Object.keys(rest).length) {
          throw new Error("the fifth argument of observe is { terminated, truncated, mask, nextMask }");
        }
        if (typeof reward !== "number") throw new Error(`the reward must be a number, not ${reward}`);
        pack(SIZES.action, action, actions(), 0, "action");
        const masks = [legal(mask, maskAt), legal(nextMask, nextMaskAt)];
        const before = bytes(seen(obs, obsAt), OBS_BYTES), after = bytes(seen(nextObs, nextAt), OBS_BYTES);
        if (obs === acted.obs && before.every((byte, i) => byte === after[i])) before.set(acted.row);
        if (mask && mask === acted.mask && (nextMask ?? mask) === mask) bytes(maskAt, SIZES.mask).set(acted.flags);
        using(own(), () => c.brain_observe_as(state, ownAt, obsAt, masks[0], actionAt, reward, nextAt, masks[1],
          !!terminated, !!truncated));
        acted = {};
      },
    };
  }

  const best = (...rest) => c.brain_best(state, ...rest);
  check(c.brain_init(state, 0n));
  return {
    ...brain,
    ...character(),
    character,
    best: forgetful(best, "bestEpisode"),
    bestEpisode: () => player(best),
    get due() { return c.brain_due(state); },
    update(budgetMs = Infinity) {
      const deadline = performance.now() + budgetMs;
      let done = 0;
      for (; c.brain_due(state) && (!done || performance.now() < deadline); done++) check(c.brain_update(state));
      return done;
    },
    save: () => bytes(state, SIZES.state).slice(),
    restore(stored) {
      const given = stored instanceof ArrayBuffer ? new Uint8Array(stored) : stored;
      if (!(given instanceof Uint8Array)) throw new Error("restore takes the bytes that save gave");
      reach(end + given.length);
      bytes(end, given.length).set(given);
      check(c.brain_restore(state, end, given.length));
      era++;
    },
    reset(seed = 0) {
      check(c.brain_init(state, BigInt(seed)));
      era++;
    },
  };
//? }
}

const CODE = "@code@";
