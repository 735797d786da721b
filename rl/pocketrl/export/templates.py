"""The fixed text of exported C: the declarations, and thin wrappers round the traced routines."""

SIGNATURE = "Exported by pocketrl"

HEADER = """\
/* {signature}: {title}.
 *
 * An observation is $P_OBS_SIZE $p_obs, raw as the environment gives them, each part row by row:
{observation}
 *
{action}
 *
 * Functions return 0 or an error code, and change nothing when they reject their input:
{codes}
 */
#ifndef $P_BUILD
#define $P_BUILD UINT64_C({build})

#include <stddef.h>
#include <stdint.h>

#define $P_OBS_SIZE {obs_size}
#define $P_MASK_SIZE {mask_size}
#define $P_ACTION_SIZE {action_size}

{defines}

/* What stands before each function. Define it yourself to change that, as nothing or as __declspec(dllimport), say. */
#ifndef $P_API
#ifdef _WIN32
#define $P_API __declspec(dllexport)
#else
#define $P_API
#endif
#endif

#ifdef __cplusplus
extern "C" {{
#endif

typedef {obs_type} $p_obs;
typedef {action_type} $p_action;
{memory}
{policy}
/* What an error code means. */
$P_API const char *$p_error(int code);
{learner}
#ifdef __cplusplus
}}
#endif

#endif
"""

MEMORY_HEADER = """
/* What one character remembers. Fill it with zeros as each of its episodes starts; each action moves it on. */
typedef struct $p_memory {{ {type} values[{size}]; }} $p_memory;
"""

POLICY_HEADER = """\
/* The best action that the agent knew when it was exported. It keeps no state of its own, so any thread may call it. */
$P_API int $p_policy({takes}const $p_obs *obs, const unsigned char *mask, $p_action *out);
"""

SAMPLING_HEADER = """\
/* An action drawn at temperature {temperature:g}. Start *seed at any number; each call moves it on. */
$P_API int $p_sample(uint64_t *seed, {takes}const $p_obs *obs, const unsigned char *mask, $p_action *out);

/* The same with random numbers of its own, which start alike in every run. It is for one thread at a time. */
$P_API int $p_policy({takes}const $p_obs *obs, const unsigned char *mask, $p_action *out);
"""

LEARNER_HEADER = """
/* All of a learner, in {size:,} bytes: make it static, not local. It holds no pointers, so between calls it can be
 * copied or stored as it is. Read its members freely; writing one makes $p_check fail. */
{struct}

/* Start from the exported agent, with an empty memory. Seed 0 continues that agent's own random numbers. */
$P_API int $p_init($p_state *state, uint64_t seed);

/* Choose an action, exploring. */
$P_API int $p_act($p_state *state, const $p_obs *obs, const unsigned char *mask, $p_action *out);

/* Record what an action led to. terminated: the episode ended by its own rules. truncated: it was cut short. */
$P_API int $p_observe($p_state *state, const $p_obs *obs, const unsigned char *mask, const $p_action *action,
    float reward, const $p_obs *next_obs, const unsigned char *next_mask, int terminated, int truncated);

/* Learn from one minibatch, if an update is due. */
$P_API int $p_update($p_state *state);

/* How many updates are due; 0 for a state that isn't of this build. */
$P_API int32_t $p_due(const $p_state *state);

/* The best action that this learner knows now, with no exploration. */
$P_API int $p_best(const $p_state *state, {takes}const $p_obs *obs, const unsigned char *mask, $p_action *out);

/* Whether a stored state can be used: 0, $P_ERROR_FOREIGN or $P_ERROR_DAMAGED. It reads every byte. */
$P_API int $p_check(const $p_state *state);

/* Go on from `size` stored bytes, which are elsewhere: a state of this build, or of another export of the same agent.
 * That keeps all that it learned, and its experience too if the sizes are the same. */
$P_API int $p_restore($p_state *state, const void *stored, size_t size);

/* Where one of several characters stands in its episode. Fill each with zeros at first, and after $p_restore. */
{character}

/* As $p_act and $p_observe, for one of the characters that share a learner. */
$P_API int $p_act_as($p_state *state, $p_character *character, const $p_obs *obs, const unsigned char *mask,
    $p_action *out);
$P_API int $p_observe_as($p_state *state, $p_character *character, const $p_obs *obs, const unsigned char *mask,
    const $p_action *action, float reward, const $p_obs *next_obs, const unsigned char *next_mask, int terminated,
    int truncated);
"""

TICKS_HEADER = """
/* If set, $p_observe and $p_update call it every few hundred operations. It may call $p_explore, $p_best and
 * $p_policy, but must not change the state. */
extern void (*$p_pause)(void);

/* As $p_act, but with random numbers of your own, so that the state stays as it is. Start *seed at any number. */
$P_API int $p_explore(const $p_state *state, uint64_t *seed, {takes}const $p_obs *obs, const unsigned char *mask,
    $p_action *out);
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

{headers}
"""

POLICY = """\
int $p_policy({takes}const $p_obs *obs, const unsigned char *mask, $p_action *out) {{
    if ({lacks}!obs || !out) return $P_ERROR_NULL;
    return $p_run_policy({gives}obs, mask ? mask : {everything}, out);
}}
"""

SAMPLING = """\
int $p_sample(uint64_t *seed, {takes}const $p_obs *obs, const unsigned char *mask, $p_action *out) {{
    if (!seed || {lacks}!obs || !out) return $P_ERROR_NULL;
    return $p_run_policy(seed, {gives}obs, mask ? mask : {everything}, out);
}}

int $p_policy({takes}const $p_obs *obs, const unsigned char *mask, $p_action *out) {{
    static uint64_t seed;
    return $p_sample(&seed, {passes}obs, mask, out);
}}
"""

ERRORS = """\
const char *$p_error(int code) {{
    switch (code) {{
{cases}
    default: return "not an error code";
    }}
}}
"""

LEARNER = """\
typedef char $p_state_has_the_planned_size[sizeof($p_state) == {size} ? 1 : -1];

/* From another build, a field is 0: never taken, 1: taken, or 2: taken if all of its kind are there. It is looked
 * for under its own key, and then under `other`. */
static const struct {{
    size_t offset, size, count; const void *start; uint32_t other; int taken;
}} $p_fields[{count}] = {{
{fields}
}};

static uint64_t $p_sum(const $p_state *state) {{
    uint64_t total = $p_share(&state->build, 8, 8); /* at the checksum's place, since place 0 has no weight */
    for (size_t field = 0; field < {count}; field++) {{
        for (size_t i = 0; i < $p_fields[field].count; i++) {{
            const size_t size = $p_fields[field].size, place = $p_fields[field].offset + i * size;
            total += $p_share((const unsigned char *)state + place, size, place);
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

int $p_act($p_state *state, const $p_obs *obs, const unsigned char *mask, $p_action *out) {{
    if (!state || !obs || !out) return $P_ERROR_NULL;
    if (state->build != $P_BUILD) return $P_ERROR_FOREIGN;
    return $p_run_act(state, obs, mask ? mask : {everything}, out);
}}

int $p_observe($p_state *state, const $p_obs *obs, const unsigned char *mask, const $p_action *action, float reward,
    const $p_obs *next_obs, const unsigned char *next_mask, int terminated, int truncated) {{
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

int $p_best(const $p_state *state, {takes}const $p_obs *obs, const unsigned char *mask, $p_action *out) {{
    if (!state || {lacks}!obs || !out) return $P_ERROR_NULL;
    if (state->build != $P_BUILD) return $P_ERROR_FOREIGN;
    return $p_run_best(state, {gives}obs, mask ? mask : {everything}, out);
}}

int $p_check(const $p_state *state) {{
    if (!state) return $P_ERROR_NULL;
    if (state->build != $P_BUILD) return $P_ERROR_FOREIGN;
    return state->checksum == $p_sum(state) ? 0 : $P_ERROR_DAMAGED;
}}

static uint32_t $p_word(const unsigned char *stored, size_t place) {{
    uint32_t word;
    memcpy(&word, stored + offsetof($p_state, layout) + 4 * place, 4);
    return word;
}}

/* Where a stored state has that field, or else NULL. */
static const unsigned char *$p_find(const unsigned char *stored, uint32_t key, size_t count) {{
    const unsigned char *at = stored + offsetof($p_state, layout);
    for (size_t field = 0; field < $p_word(stored, 1); field++) {{
        const uint32_t name = $p_word(stored, 4 + 2 * field), length = $p_word(stored, 5 + 2 * field);
        if (name == key && length == count) return at;
        at += (size_t)length << (name & 3);
    }}
    return NULL;
}}

int $p_restore($p_state *state, const void *stored, size_t size) {{
    const unsigned char *const old = (const unsigned char *)stored, *from;
    size_t used = offsetof($p_state, layout);
    uint64_t stamps[2], bits = 0;
    int whole = 1;
    if (!state || !stored) return $P_ERROR_NULL;
    if (size < used + 16 || $p_word(old, 0) != {layout}[0]) return $P_ERROR_FOREIGN;
    if ($p_word(old, 1) > (size - used - 16) / 8) return $P_ERROR_DAMAGED;
    memcpy(stamps, old, sizeof stamps);
    for (size_t field = 0; field < $p_word(old, 1); field++) {{
        const size_t each = (size_t)1 << ($p_word(old, 4 + 2 * field) & 3), count = $p_word(old, 5 + 2 * field);
        if (count > (size - used) / each) return $P_ERROR_DAMAGED;
        for (size_t i = 0; i < count; i++, used += each) {{
            stamps[1] -= $p_share(memcpy(&bits, old + used, each), each, used);
        }}
    }}
    if ($p_share(stamps, 8, 8) != stamps[1]) return $P_ERROR_DAMAGED;
    if ($p_word(old, 2) != {layout}[2] || $p_word(old, 3) != {layout}[3]) return $P_ERROR_FOREIGN;
    if (stored == state) return $p_check(state);
    $p_init(state, 0);
    for (size_t field = 0; field < {count}; field++) {{
        if ($p_fields[field].taken == 2 && !$p_find(old, {layout}[4 + 2 * field], $p_fields[field].count)) whole = 0;
    }}
    for (size_t field = 0; field < {count}; field++) {{
        if (!$p_fields[field].taken || ($p_fields[field].taken == 2 && !whole)) continue;
        from = $p_find(old, {layout}[4 + 2 * field], $p_fields[field].count);
        if (!from) from = $p_find(old, $p_fields[field].other, $p_fields[field].count);
        if (!from) continue;
        memcpy((unsigned char *)state + $p_fields[field].offset, from, $p_fields[field].size * $p_fields[field].count);
    }}
    state->checksum = $p_sum(state);
    return 0;
}}

static void $p_trade($p_state *state, void *ours, void *theirs, size_t size, size_t count) {{
    unsigned char *const a = (unsigned char *)ours, *const b = (unsigned char *)theirs;
    for (size_t i = 0; i < size * count; i += size) state->checksum += $p_term(state, a + i, b + i, size);
    for (size_t i = 0; i < size * count; i++) {{
        const unsigned char kept = a[i];
        a[i] = b[i];
        b[i] = kept;
    }}
}}

/* Exchange a character with the state's own. */
static int $p_swap($p_state *state, $p_character *character, int code) {{
{trades}
    return code;
}}

int $p_act_as($p_state *state, $p_character *character, const $p_obs *obs, const unsigned char *mask, $p_action *out) {{
    if (!state || !character) return $P_ERROR_NULL;
    $p_swap(state, character, 0);
    return $p_swap(state, character, $p_act(state, obs, mask, out));
}}

int $p_observe_as($p_state *state, $p_character *character, const $p_obs *obs, const unsigned char *mask,
    const $p_action *action, float reward, const $p_obs *next_obs, const unsigned char *next_mask, int terminated,
    int truncated) {{
    if (!state || !character) return $P_ERROR_NULL;
    $p_swap(state, character, 0);
    return $p_swap(state, character,
        $p_observe(state, obs, mask, action, reward, next_obs, next_mask, terminated, truncated));
}}
"""

PAUSE = "{ if ($p_pause) $p_pause(); }"

TICKS = """\
void (*$p_pause)(void);

int $p_explore(const $p_state *state, uint64_t *seed, {takes}const $p_obs *obs, const unsigned char *mask,
    $p_action *out) {{
    if (!state || !seed || {lacks}!obs || !out) return $P_ERROR_NULL;
    if (state->build != $P_BUILD) return $P_ERROR_FOREIGN;
    return $p_run_explore(state, seed, {gives}obs, mask ? mask : {everything}, out);
}}
"""


def memory_words(remembers: bool) -> dict[str, str]:
    """What the functions that act for one character say of its memory, if it has any."""
    words = {"takes": "$p_memory *memory, ", "lacks": "!memory || ", "gives": "memory->values, ", "passes": "memory, "}
    return {name: text * remembers for name, text in words.items()}
