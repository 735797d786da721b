"""The fixed text of exported C: the declarations, and thin wrappers round the traced routines."""

SIGNATURE = "/* Exported by pocketrl"

HEADER = """\
{signature}: {title}.
 *
 * An observation is $P_OBS_SIZE floats, raw as the environment gives them, each part row by row:
{observation}
 *
{action}
 *
 * Functions return 0 or an error code, and change nothing when they reject their input:
{codes}
 */
#ifndef $P_BUILD
#define $P_BUILD UINT64_C({build})

#include <stdint.h>

#define $P_OBS_SIZE {obs_size}
#define $P_MASK_SIZE {mask_size}
#define $P_ACTION_SIZE {action_size}

{defines}

#ifdef __cplusplus
extern "C" {{
#endif

typedef {action_type} $p_action;

/* The best action that the agent knew when it was exported. It keeps no state, so any thread may call it. */
int $p_policy(const float *obs, const unsigned char *mask, $p_action *out);

/* What an error code means. */
const char *$p_error(int code);
{learner}
#ifdef __cplusplus
}}
#endif

#endif
"""

LEARNER_HEADER = """
/* All of a learner, in {size:,} bytes: make it static, not local. It holds no pointers, so between calls it can be
 * copied or stored as it is. Read its members freely; writing one makes $p_check fail. */
{struct}

/* Start from the exported agent, with an empty memory. Seed 0 continues that agent's own random numbers. */
int $p_init($p_state *state, uint64_t seed);

/* Choose an action, exploring. */
int $p_act($p_state *state, const float *obs, const unsigned char *mask, $p_action *out);

/* Record what an action led to. terminated: the episode ended by its own rules. truncated: it was cut short. */
int $p_observe($p_state *state, const float *obs, const unsigned char *mask, const $p_action *action, float reward,
    const float *next_obs, const unsigned char *next_mask, int terminated, int truncated);

/* Learn from one minibatch, if an update is due. */
int $p_update($p_state *state);

/* How many updates are due; 0 for a state that isn't of this build. */
int32_t $p_due(const $p_state *state);

/* The best action that this learner knows now, with no exploration. */
int $p_best(const $p_state *state, const float *obs, const unsigned char *mask, $p_action *out);

/* Whether a stored state can be used: 0, $P_ERROR_FOREIGN or $P_ERROR_DAMAGED. It reads every byte. */
int $p_check(const $p_state *state);
"""

# The source repeats the declarations, so that it builds alone and whatever its file is called.
SAME_BUILD = """\
#if defined(__has_include)
#if __has_include("$p.h")
#include "$p.h"
#endif
#endif
"""

PRELUDE = """\
#if $P_BUILD != UINT64_C({build})
#error "the header is of another export: copy the .c and the .h together"
#endif

#include <float.h>
#include <stddef.h>
{headers}
#if defined(__FAST_MATH__) || defined(_M_FP_FAST) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "build this file without fast math, which removes its checks for NaN and breaks its exp and tanh"
#endif
#if defined(__GNUC__) && FLT_EVAL_METHOD == 2 && (!defined(__STRICT_ANSI__) || defined(__cplusplus))
#error "x87 arithmetic breaks this file's exp and tanh: build it with -msse2 -mfpmath=sse"
#endif
"""

POLICY = """\
int $p_policy(const float *obs, const unsigned char *mask, $p_action *out) {{
    if (!obs || !out) return $P_ERROR_NULL;
    return $p_run_policy(obs, mask ? mask : {everything}, out);
}}

const char *$p_error(int code) {{
    switch (code) {{
{cases}
    default: return "not an error code";
    }}
}}
"""

LEARNER = """\
typedef char $p_state_has_the_planned_size[sizeof($p_state) == {size} ? 1 : -1];

static const struct {{ size_t offset, size, count; const void *start; }} $p_fields[{count}] = {{
{fields}
}};

static uint64_t $p_sum(const $p_state *state) {{
    uint64_t total = $P_BUILD;
    for (size_t field = 0; field < {count}; field++) {{
        for (size_t i = 0; i < $p_fields[field].count; i++) {{
            total += $p_term((const unsigned char *)state + $p_fields[field].offset, $p_fields[field].size, i);
        }}
    }}
    return total;
}}

int $p_init($p_state *state, uint64_t seed) {{
    if (!state) return $P_ERROR_NULL;
    memset(state, 0, sizeof *state);
    for (size_t field = 0; field < {count}; field++) {{
        const size_t bytes = $p_fields[field].size * $p_fields[field].count;
        const void *start = $p_fields[field].start;
        if (start) memcpy((unsigned char *)state + $p_fields[field].offset, start, bytes);
    }}
    state->build = $P_BUILD;
    state->checksum = $p_sum(state);
    return $p_run_reseed(state, &seed);
}}

int $p_act($p_state *state, const float *obs, const unsigned char *mask, $p_action *out) {{
    if (!state || !obs || !out) return $P_ERROR_NULL;
    if (state->build != $P_BUILD) return $P_ERROR_FOREIGN;
    return $p_run_act(state, obs, mask ? mask : {everything}, out);
}}

int $p_observe($p_state *state, const float *obs, const unsigned char *mask, const $p_action *action, float reward,
    const float *next_obs, const unsigned char *next_mask, int terminated, int truncated) {{
    const uint8_t ended = terminated != 0, cut = truncated != 0;
    if (!state || !obs || !action || !next_obs) return $P_ERROR_NULL;
    if (state->build != $P_BUILD) return $P_ERROR_FOREIGN;
    if ($P_MASK_SIZE != 0 && mask && !next_mask && !ended) return $P_ERROR_NEXT_MASK;
    return $p_run_observe(state, obs, mask ? mask : {everything}, action, &reward, next_obs,
        next_mask ? next_mask : {everything}, &ended, &cut);
}}

int32_t $p_due(const $p_state *state) {{
    int32_t due = 0;
    if (state && state->build == $P_BUILD) $p_run_due(state, &due);
    return due;
}}

int $p_update($p_state *state) {{
    int code;
    if (!state) return $P_ERROR_NULL;
    if (state->build != $P_BUILD) return $P_ERROR_FOREIGN;
    if (!$p_due(state)) return 0;
    code = $p_run_update(state);
    /* Zeros add nothing to the checksum. */
{wipe}
    return code;
}}

int $p_best(const $p_state *state, const float *obs, const unsigned char *mask, $p_action *out) {{
    if (!state || !obs || !out) return $P_ERROR_NULL;
    if (state->build != $P_BUILD) return $P_ERROR_FOREIGN;
    return $p_run_best(state, obs, mask ? mask : {everything}, out);
}}

int $p_check(const $p_state *state) {{
    if (!state) return $P_ERROR_NULL;
    if (state->build != $P_BUILD) return $P_ERROR_FOREIGN;
    return state->checksum == $p_sum(state) ? 0 : $P_ERROR_DAMAGED;
}}
"""
