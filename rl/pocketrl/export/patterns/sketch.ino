/* Exported by pocketrl. Fill in the functions below; $p.h says what each number means.
//? learner {
 *
 * tick() runs once a period, even in the middle of an update, which pauses for it. If learning can't keep up, some
 * steps aren't learned from.
//? }
 */
#include <string.h>
#include <$p.h>

const unsigned long PERIOD = 20000;  // microseconds

// Take a reading, and say what the last action earned. Return whether it ended the episode.
// For an action that isn't legal now, set its byte of `mask` to 0.
bool sense($p_obs *obs, unsigned char *mask, float *reward) {
  memset(mask, 1, $P_MASK_SIZE + 1);
  memset(obs, 0, $P_OBS_SIZE * sizeof *obs);
  *reward = 0;
  return false;
}

// Apply an action, and return at once.
void drive(const $p_action *action) { (void)action; }

// Get ready for a new episode. It is also called after a reading that the agent refuses.
void start_again() {}
//? learner {

// Called whenever the state is whole. Write it to flash now and then: rarely, since that wears it and holds tick() up.
void store(const $p_state *state) { (void)state; }

// Point at the bytes that store() wrote, as in mapped flash, and return their number.
size_t stored(const void **bytes) {
  *bytes = NULL;
  return 0;
}
//? }

// The rest needs no change.

static unsigned long last_tick;
static $p_memory memory; //? memory
//? no learner {

void setup() { last_tick = micros(); }

void loop() {
  if (micros() - last_tick < PERIOD) return;
  last_tick += (micros() - last_tick) / PERIOD * PERIOD;
  $p_obs obs[$P_OBS_SIZE];
  $p_action action[$P_ACTION_SIZE];
  unsigned char mask[$P_MASK_SIZE + 1];
  float reward;
  if (!sense(obs, mask, &reward) && $p_policy(@memory@obs, mask, action) == 0) return drive(action);
  memset(&memory, 0, sizeof memory); //? memory
  start_again();
}
//? }
//? learner {
static $p_state learner;
static uint64_t seed;

struct Step {
  $p_obs obs[$P_OBS_SIZE], next_obs[$P_OBS_SIZE];
  $p_action action[$P_ACTION_SIZE];
  unsigned char mask[$P_MASK_SIZE + 1], next_mask[$P_MASK_SIZE + 1];
  float reward;
  bool ended, cut;
};
const unsigned WAITING = 16;  // steps that may wait to be learned from
static Step now, steps[WAITING];
static unsigned written, taken;
static bool acting, skipping;

void tick() {
  if (micros() - last_tick < PERIOD) return;
  last_tick += (micros() - last_tick) / PERIOD * PERIOD;
  now.ended = sense(now.next_obs, now.next_mask, &now.reward);
  Step step = now;
  const bool acted = acting;
  memcpy(now.obs, now.next_obs, sizeof now.obs);
  memcpy(now.mask, now.next_mask, sizeof now.mask);
  acting = !now.ended && $p_explore(&learner, &seed, @memory@now.obs, now.mask, now.action) == 0;
  if (acting) {
    drive(now.action);
  } else {
    memset(&memory, 0, sizeof memory); //? memory
    start_again();
  }
  if (written == taken) skipping = false;
  if (acted && !skipping) {  // Steps are kept in unbroken runs, each of which ends as if by a time limit.
    step.cut = skipping = written - taken == WAITING - 1;
    steps[written++ % WAITING] = step;
  }
}

void begin_learning() {
  const void *bytes;
  const size_t size = stored(&bytes);
  if ($p_restore(&learner, bytes, size) != 0) $p_init(&learner, 0);
}

void setup() {
  begin_learning();
  seed = learner.checksum;
  $p_pause = tick;
  last_tick = micros();
}

void loop() {
  tick();
  if ($p_due(&learner)) {
    if ($p_update(&learner) == $P_ERROR_DIVERGED) begin_learning();
  } else if (taken != written) {
    const Step &step = steps[taken % WAITING];
    $p_observe(&learner, step.obs, step.mask, step.action, step.reward, step.next_obs, step.next_mask, step.ended,
        step.cut);
    taken++;
  }
  store(&learner);
}
//? }
