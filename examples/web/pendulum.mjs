/** The rules of Gymnasium's Pendulum-v1. The angle is 0 upright, and a step is a twentieth of a second. */
export function pendulum() {
  const game = {
    reset() {
      Object.assign(game, { angle: Math.PI * (2 * Math.random() - 1), spin: 2 * Math.random() - 1, time: 0, total: 0 });
      return game;
    },
    obs: () => [Math.cos(game.angle), Math.sin(game.angle), game.spin],
    step([torque]) {
      const tilt = Math.atan2(Math.sin(game.angle), Math.cos(game.angle));
      const reward = -(tilt ** 2 + 0.1 * game.spin ** 2 + 0.001 * torque ** 2);
      game.spin = Math.max(-8, Math.min(8, game.spin + 0.05 * (15 * Math.sin(game.angle) + 3 * torque)));
      game.angle += 0.05 * game.spin;
      game.total += reward;
      return { reward, truncated: ++game.time === 200 };
    },
  };
  return game.reset();
}
