/* The firmware of device_states.py. It lives through a tape of steps, with states coming in and going out as bytes.
 *
 *   device TAPE init|check|restore CALLS...   start so; after each number of calls, write the state
 *   device TAPE best                          restore a state, and write its best action for each step of the tape
 *   device TAPE try                           offer each state to a live learner, and print what both readers say
 *
 * Each state that comes in follows its size, a uint32_t.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "brain.h"

#define REQUIRE(fact) ((fact) ? (void)0 : (fprintf(stderr, "not so: %s\n", #fact), exit(1)))
#define MOST_UPDATES 100000

typedef struct {
    float obs[BRAIN_OBS_SIZE], reward;
    unsigned char mask[4], terminated, truncated, busy, guest;
} step;

static step tape[STEPS];
static brain_state state, before;

static const unsigned char *mask_of(const step *now) { return BRAIN_MASK_SIZE ? now->mask : NULL; }

/* One update or else one step, as the state alone decides. A busy step puts updates off, and a guest's is another
 * character's, after input that must be rejected. */
static int call(void) {
    const uint64_t time = (uint64_t)state.steps[0];
    const step *now = &tape[time % STEPS], *next = &tape[(time + 1) % STEPS];
    brain_action action[BRAIN_ACTION_SIZE];
    brain_character guest;
    int code;
    if (!now->busy && brain_due(&state)) return brain_update(&state);
    memset(&guest, 0, sizeof guest);
    code = now->guest ? brain_act_as(&state, &guest, now->obs, mask_of(now), action)
                      : brain_act(&state, now->obs, mask_of(now), action);
    if (code) return code;
    const float reward = now->reward * (float)action[0];
    if (!now->guest) {
        return brain_observe(&state, now->obs, mask_of(now), action, reward, next->obs, mask_of(next), now->terminated,
            now->truncated);
    }
    REQUIRE(brain_observe(&state, now->obs, mask_of(now), action, NAN, next->obs, mask_of(next), 0, 0));
    return brain_observe_as(&state, &guest, now->obs, mask_of(now), action, reward, next->obs, mask_of(next), 0, 1);
}

static int best(const step *now, brain_action *action) {
#if REMEMBERS
    static brain_memory memory;
    const int code = brain_best(&state, &memory, now->obs, mask_of(now), action);
    if (now->terminated || now->truncated) memset(&memory, 0, sizeof memory);
    return code;
#else
    return brain_best(&state, now->obs, mask_of(now), action);
#endif
}

/* The next state, in a block of just its size, so that ASan sees a read beyond it. NULL after the last. */
static void *received(uint32_t *size) {
    if (!fread(size, sizeof *size, 1, stdin)) return NULL;
    void *bytes = malloc(*size);
    REQUIRE(bytes && fread(bytes, 1, *size, stdin) == *size);
    return bytes;
}

/* Whatever the state holds, the manual's loop of updates must end, and each call must return. */
static void use(void) {
    brain_action action[BRAIN_ACTION_SIZE];
    for (int i = 0; i < 40; i++) {
        for (int updates = 0; brain_due(&state) && !brain_update(&state); updates++) REQUIRE(updates < MOST_UPDATES);
        best(&tape[i], action);
        call();
    }
}

static void try_each(void) {
    uint32_t size;
    REQUIRE(!brain_init(&state, 5));
    for (int i = 0; i < 100; i++) REQUIRE(!call());
    before = state;
    for (void *bytes; (bytes = received(&size)); free(bytes)) {
        alarm(20);
        const int checked = size == sizeof state ? brain_check(bytes) : -1, restored = brain_restore(&state, bytes, size);
        if (restored) REQUIRE(!memcmp(&state, &before, sizeof state));
        else {
            REQUIRE(!brain_check(&state));
            use();
        }
        if (!checked && memcmp(bytes, &before, sizeof state)) {
            memcpy(&state, bytes, sizeof state);
            use();
        }
        state = before;
        printf("%d %d\n", checked, restored);
        fflush(stdout);
    }
}

int main(int count, char **words) {
    FILE *file = fopen(words[1], "rb");
    const char *mode = words[2];
    REQUIRE(file && fread(tape, sizeof tape, 1, file) && !fclose(file));
    if (!strcmp(mode, "try")) return try_each(), 0;
    if (!strcmp(mode, "init")) REQUIRE(!brain_init(&state, 1));
    else {
        uint32_t size;
        void *bytes = received(&size);
        if (strcmp(mode, "check")) REQUIRE(!brain_restore(&state, bytes, size));
        else REQUIRE(size == sizeof state && !brain_check(memcpy(&state, bytes, size)));
        free(bytes);
    }
    for (int i = 0; i < STEPS && !strcmp(mode, "best"); i++) {
        brain_action action[BRAIN_ACTION_SIZE];
        REQUIRE(!best(&tape[i], action));
        fwrite(action, sizeof action, 1, stdout);
    }
    for (int word = 3; word < count; word++) {
        for (long calls = atol(words[word]); calls > 0; calls--) REQUIRE(!call());
        REQUIRE(!brain_check(&state));
        fwrite(&state, sizeof state, 1, stdout);
    }
    return 0;
}
