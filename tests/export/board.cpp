// Runs the exported sketch as a 48 MHz board would, at 32 instructions a microsecond, under `qemu -icount shift=0`.
// Prints its ticks, its updates, and the most microseconds by which a tick was late.
#include <stdint.h>
#include <stdio.h>

#define SYSTICK ((volatile uint32_t *)0xE000E010)

static unsigned long ticks, latest, began;

static unsigned long micros() { return (0xFFFFFF - SYSTICK[2]) * 5 / 4; }

static void note_tick() {
  const unsigned long late = micros() - began - 20000 * ++ticks;
  if (late > latest) latest = late;
}

#include "Learn.ino"

int main() {
  SYSTICK[1] = 0xFFFFFF, SYSTICK[0] = 5;
  while (!SYSTICK[2]) continue;
  setup();
  began = last_tick;
  for (const long long first = learner.updates[0]; ; loop()) {
    if (ticks >= 300) return printf("%lu %d %lu", ticks, (int)(learner.updates[0] - first), latest) < 0;
  }
}
