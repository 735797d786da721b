/* A game that owns its loop: a pole on a cart, balanced by a learner that starts from random weights.
 * The same file runs on a desktop and on a Cortex-M. The physics and the pass mark are those of CartPole-v1. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "brain.h"

#ifndef GIVE_UP
#define GIVE_UP 100000
#endif

enum { TIME_LIMIT = 500, PASS_MARK = 475, EXAM_EPISODES = 20, EXAM_EVERY = 500 };
enum { POSITION, SPEED, ANGLE, SPIN };

static brain_state brain;
static uint32_t dice;

static void require(int code) {
    if (code) {
        printf("error: %s\n", brain_error(code));
        exit(2);
    }
}

static void reset(float *cart) {
    for (int i = 0; i < BRAIN_OBS_SIZE; i++) {
        dice = dice * 1664525u + 1013904223u;
        cart[i] = ((float)(dice >> 8) / 16777216.0f - 0.5f) * 0.1f;
    }
}

/* Push left (0) or right (1) for a fiftieth of a second. Returns whether the game is lost. */
static int step(float *cart, brain_action action) {
    const float sine = sinf(cart[ANGLE]), cosine = cosf(cart[ANGLE]);
    const float push = ((action ? 10.0f : -10.0f) + 0.05f * cart[SPIN] * cart[SPIN] * sine) / 1.1f;
    const float turn = (9.8f * sine - cosine * push) / (0.5f * (4.0f / 3.0f - 0.1f * cosine * cosine / 1.1f));
    cart[POSITION] += 0.02f * cart[SPEED];
    cart[SPEED] += 0.02f * (push - 0.05f * turn * cosine / 1.1f);
    cart[ANGLE] += 0.02f * cart[SPIN];
    cart[SPIN] += 0.02f * turn;
    return fabsf(cart[POSITION]) > 2.4f || fabsf(cart[ANGLE]) > 0.20944f;
}

/* Whether the learner's best play lasts PASS_MARK steps on average, over fresh episodes. */
static int passes_exam(void) {
    int missed = 0;
    for (int episode = 0; episode < EXAM_EPISODES && missed <= (TIME_LIMIT - PASS_MARK) * EXAM_EPISODES; episode++) {
        float cart[BRAIN_OBS_SIZE];
        brain_action action;
        int length = 0;
        reset(cart);
        do require(brain_best(&brain, cart, NULL, &action));
        while (++length < TIME_LIMIT && !step(cart, action));
        missed += TIME_LIMIT - length;
    }
    return missed <= (TIME_LIMIT - PASS_MARK) * EXAM_EPISODES;
}

int main(int argc, char **argv) {
    float cart[BRAIN_OBS_SIZE], before[BRAIN_OBS_SIZE];
    int length = 0, last_length = 0;

    dice = argc > 1 ? (uint32_t)atol(argv[1]) : 0;
    require(brain_init(&brain, dice));
    reset(cart);
    for (long steps = 0; steps < GIVE_UP; steps++) {
        brain_action action;
        if (steps % EXAM_EVERY == 0) {
            printf("step %ld: the last episode lasted %d\n", steps, last_length);
            if (passes_exam()) {
                require(brain_check(&brain));
                printf("solved after %ld steps, in a state of %lu bytes\n", steps, (unsigned long)sizeof brain);
                return 0;
            }
        }

        require(brain_act(&brain, cart, NULL, &action));
        memcpy(before, cart, sizeof cart);
        const int lost = step(cart, action), out_of_time = ++length == TIME_LIMIT;
        require(brain_observe(&brain, before, NULL, &action, 1.0f, cart, NULL, lost, out_of_time));
        require(brain_update(&brain));

        if (lost || out_of_time) {
            last_length = length;
            length = 0;
            reset(cart);
        }
    }
    printf("not solved\n");
    return 1;
}
