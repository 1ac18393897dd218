// Sets of nodes, which are numbered in the order of their calls.
#ifndef PS_RUNTIME_GRAPH_PLANNER_SET_H
#define PS_RUNTIME_GRAPH_PLANNER_SET_H

#include <stdbool.h>
#include <stdint.h>

enum { PS_MAX_NODES = 64, PS_SET_WORDS = (PS_MAX_NODES + 63) / 64 };

// All zeros is empty.
typedef struct {
    uint64_t words[PS_SET_WORDS];
} ps_set;

static inline uint64_t ps_set_bit(int node) {
    return UINT64_C(1) << (unsigned)node % 64;
}

static inline bool ps_set_has(ps_set set, int node) {
    return set.words[node / 64] & ps_set_bit(node);
}

static inline void ps_set_add(ps_set *set, int node) {
    set->words[node / 64] |= ps_set_bit(node);
}

static inline void ps_set_remove(ps_set *set, int node) {
    set->words[node / 64] &= ~ps_set_bit(node);
}

static inline ps_set ps_set_before(int node) {
    ps_set set = {0};
    for (int i = 0; i < PS_SET_WORDS && 64 * i < node; i++)
        set.words[i] = node - 64 * i >= 64 ? UINT64_MAX : ps_set_bit(node) - 1;
    return set;
}

static inline ps_set ps_union(ps_set a, ps_set b) {
    for (int i = 0; i < PS_SET_WORDS; i++)
        a.words[i] |= b.words[i];
    return a;
}

static inline ps_set ps_intersection(ps_set a, ps_set b) {
    for (int i = 0; i < PS_SET_WORDS; i++)
        a.words[i] &= b.words[i];
    return a;
}

static inline ps_set ps_difference(ps_set a, ps_set b) {
    for (int i = 0; i < PS_SET_WORDS; i++)
        a.words[i] &= ~b.words[i];
    return a;
}

// The first node from `start` on, or -1.
static inline int ps_set_next(ps_set set, int start) {
    set = ps_difference(set, ps_set_before(start));
    for (int i = 0; i < PS_SET_WORDS; i++)
        if (set.words[i])
            return 64 * i + __builtin_ctzll(set.words[i]);
    return -1;
}

// These two give -1 for an empty set.
static inline int ps_set_first(ps_set set) {
    return ps_set_next(set, 0);
}

static inline int ps_set_last(ps_set set) {
    for (int i = PS_SET_WORDS - 1; i >= 0; i--)
        if (set.words[i])
            return 64 * i + 63 - __builtin_clzll(set.words[i]);
    return -1;
}

static inline int ps_set_count(ps_set set) {
    int count = 0;
    for (int i = 0; i < PS_SET_WORDS; i++)
        count += __builtin_popcountll(set.words[i]);
    return count;
}

static inline bool ps_set_is_empty(ps_set set) {
    return ps_set_first(set) < 0;
}

static inline bool ps_sets_meet(ps_set a, ps_set b) {
    return !ps_set_is_empty(ps_intersection(a, b));
}

static inline bool ps_is_subset(ps_set part, ps_set whole) {
    return ps_set_is_empty(ps_difference(part, whole));
}

// The set is evaluated again at each step, so nodes may leave it meanwhile.
#define PS_FOR_EACH_NODE(node, set)                                                                \
    for (int(node) = ps_set_first(set); (node) >= 0; (node) = ps_set_next(set, (node) + 1))

#endif
