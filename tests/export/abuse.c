/* Runs a learner on ordinary steps mixed with extreme ones, and then on states with random bytes overwritten.
 * Prints how many updates were made and how many steps were rejected. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "brain.h"

static brain_state state, stored;
static int updates, rejected;

static float number(void) {
    static const float extremes[] = {NAN, INFINITY, -INFINITY, FLT_MAX, -FLT_MAX, FLT_MIN, 0};
    return rand() % 40 ? (float)rand() / (float)RAND_MAX : extremes[rand() % 7];
}

static void live(int steps) {
    while (steps--) {
        float obs[BRAIN_OBS_SIZE], next_obs[BRAIN_OBS_SIZE];
        unsigned char bytes[BRAIN_MASK_SIZE + 1], *mask = rand() % 2 ? bytes + 1 : NULL;
        brain_action action[BRAIN_ACTION_SIZE] = {0};
        for (int i = 0; i < BRAIN_OBS_SIZE; i++) obs[i] = number(), next_obs[i] = number();
        for (int i = 0; i <= BRAIN_MASK_SIZE; i++) bytes[i] = (unsigned char)(rand() % 4 * 64);
        brain_policy(obs, mask, action);
        brain_best(&state, obs, mask, action);
        brain_act(&state, obs, mask, action);
        if (rand() % 20 == 0) action[0] = (brain_action)(rand() - RAND_MAX / 2);
        rejected += brain_observe(&state, obs, mask, action, number(), next_obs, mask, rand() % 9 == 0, rand() % 9 == 0) != 0;
        if (brain_due(&state)) {
            const int code = brain_update(&state);
            updates += !code;
            if (code == BRAIN_ERROR_DIVERGED) brain_init(&state, (uint64_t)rand());
        }
    }
}

int main(void) {
    brain_init(&state, 1);
    live(2000);
    if (brain_check(&state)) return 1;
    printf("%d %d\n", updates, rejected);
    stored = state;
    for (int round = 0; round < 100; round++) {
        state = stored;
        for (int i = 0; i < 30; i++) ((unsigned char *)&state)[8 + (size_t)rand() % (sizeof state - 8)] = (unsigned char)rand();
        live(20);
    }
    return 0;
}
