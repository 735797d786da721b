/* Counts the instructions of an export's calls, on a Cortex-M under `qemu -icount shift=0`, which takes 1 ns for each. */
#include <stdio.h>

#include "brain.h"
#include "rows.h"

#define SYSTICK ((volatile uint32_t *)0xE000E010)
enum { PER_TICK = 40, POLICY = 0, ACT, OBSERVE, UPDATE };

static double totals[4], counts[4];

#define COUNTED(kind, call) do { \
        const uint32_t before = SYSTICK[2]; \
        if (call) return 2; \
        totals[kind] += PER_TICK * (double)((before - SYSTICK[2]) & 0xFFFFFF), counts[kind]++; \
    } while (0)

int main(void) {
    brain_action action[BRAIN_ACTION_SIZE];
    SYSTICK[1] = 0xFFFFFF, SYSTICK[0] = 5;
    for (int i = 0; i < 20; i++) COUNTED(POLICY, brain_policy(rows[i], NULL, action));
#ifdef UPDATES
    static brain_state state;
    brain_init(&state, 1);
    for (int i = 0; counts[UPDATE] < UPDATES; i++) {
        COUNTED(ACT, brain_act(&state, rows[i % ROWS], NULL, action));
        COUNTED(OBSERVE, brain_observe(&state, rows[i % ROWS], NULL, action, 1, rows[(i + 1) % ROWS], NULL, i % 25 == 24, 0));
        while (brain_due(&state)) COUNTED(UPDATE, brain_update(&state));
    }
#endif
    for (int kind = 0; kind < 4 && counts[kind]; kind++) printf("%lu ", (unsigned long)(totals[kind] / counts[kind]));
    return 0;
}
