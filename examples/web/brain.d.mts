/* Exported by pocketrl. */

/** Numbers or flags, nested as the space's shape is, or flat, row by row. */
export type Numbers = number | boolean | ArrayLike<Numbers>;
export type Observation = Numbers;
export type Action = number[];
/** One flag for each action, true where it is legal. */
export type Mask = Numbers | null;

export interface Episode {
  /** The action for this character's next observation. */
  act(obs: Observation, mask?: Mask): Action;
}

export interface Outcome {
  terminated?: boolean;
  truncated?: boolean;
  mask?: Mask;
  nextMask?: Mask;
}

export interface Character {
  /** Chooses an action, exploring. */
  act(obs: Observation, mask?: Mask): Action;
  /** Records what an action led to. */
  observe(obs: Observation, action: Action, reward: number, nextObs: Observation, outcome?: Outcome): void;
}

export interface Brain extends Character {
  /** The action of the agent as it was exported. */
  policy(obs: Observation, mask?: Mask): Action;
  /** One character's episode, played by the agent as it was exported. */
  episode(): Episode;
  /** The best action that it knows now. */
  best(obs: Observation, mask?: Mask): Action;
  /** One character's episode, played by the best that it knows. */
  bestEpisode(): Episode;
  /** One more character that learns. They all share what is learned. */
  character(): Character;
  /** How many updates are due. */
  readonly due: number;
  /** Does the updates that are due, but starts none after `budgetMs`. Returns how many. */
  update(budgetMs?: number): number;
  /** All that it has learned, for `restore` or for `pocketrl import`. */
  save(): Uint8Array;
  /** Goes on from what this or another export of the same agent saved. */
  restore(bytes: Uint8Array | ArrayBuffer): void;
  /** Starts again from the exported agent. */
  reset(seed?: number): void;
}

/** Each call gives an agent of its own. Bad input throws an Error, and changes nothing. */
export function load(): Promise<Brain>;
