// Looks for three values whose result depends on which two are combined first.
#include "compiler/passes/reductions/trials.h"

#include <math.h>
#include <string.h>

#include "compiler/ir/print.h"
#include "compiler/passes/reductions/interpreter.h"

enum {
    TRIALS = 1500,
    FEWEST_CONCLUSIVE = 100,
    // Of the interpreter. A search ends at the first, and one run of a step at the others.
    STEPS_PER_SEARCH = 800000,
    STEPS_PER_RUN = 2000,
    STEPS_PER_SCALAR = 250,
    STEPS_PER_CHARGE = 4,
    DRIFT_DOUBLINGS = 12,
    DRIFT_TRIALS = 2,
    MAX_SHOWN_SCALARS = 16
};

// Tuples: the three values, what the two groupings give, and room to work in.
enum { A, B, C, EARLY, LATE, FINE_EARLY, FINE_LATE, X, Y, Z, TUPLE_COUNT };

typedef struct {
    ps_arena *arena;
    const ir_step *step;
    ir_interpreter *whole, *map, *combine; // The last two are for some laws only.
    ir_value_source values;
    ir_conditions conditions;
    ir_detail *tuples[TUPLE_COUNT];
    bool has_arguments;
} examiner;

// Fills EARLY and LATE with two results that ought to agree. False if it cannot.
typedef bool law(examiner *self);

// In order of gravity.
typedef enum { AGREE, DIFFER_SLIGHTLY, INCONCLUSIVE, DIFFER } outcome;

static ir_interpreter *prepare(const examiner *self, const ir_function *function) {
    return ir_new_interpreter(self->arena, function,
                              STEPS_PER_RUN + STEPS_PER_SCALAR * self->step->count +
                                  function->id_count);
}

static examiner start_examiner(ps_arena *arena, const ir_step *step) {
    examiner self = {.arena = arena,
                     .step = step,
                     .values = ir_start_values(arena, step),
                     .conditions.argument = ir_trial_argument,
                     .has_arguments = ir_contains(step->function, IR_CONSTANT) ||
                                      ir_contains(step->function, IR_EXTENT)};
    self.whole = prepare(&self, step->function);
    for (int i = 0; i < TUPLE_COUNT; i++)
        self.tuples[i] = PS_NEW_ARRAY(arena, ir_detail, step->count);
    return self;
}

static bool is_real(const examiner *self, int scalar) {
    return ps_is_float(self->step->accumulators[scalar].type);
}

static void copy_tuple(examiner *self, int to, int from) {
    memcpy(self->tuples[to], self->tuples[from], (size_t)self->step->count * sizeof(ir_detail));
}

static bool run(examiner *self, ir_interpreter *function, int left, int right, int result) {
    return ir_interpret(function, &self->conditions, self->tuples[left], self->tuples[right],
                        self->tuples[result]);
}

static bool run_finitely(examiner *self, ir_interpreter *function, int left, int right,
                         int result) {
    self->conditions.has_overflowed = false;
    if (!run(self, function, left, right, result) || self->conditions.has_overflowed)
        return false;
    for (int i = 0; i < self->step->count; i++)
        if (is_real(self, i) && !isfinite(self->tuples[result][i].real))
            return false;
    return true;
}

static bool combine_in_turn(examiner *self) {
    return run_finitely(self, self->whole, A, B, X) && run_finitely(self, self->whole, X, C, EARLY);
}

static bool associates(examiner *self) {
    return combine_in_turn(self) && run_finitely(self, self->whole, B, C, X) &&
           run_finitely(self, self->whole, A, X, LATE);
}

// Many copies of B, in turn and in pairs. A bias too slight to show in three values adds up here.
static bool does_not_drift(examiner *self) {
    copy_tuple(self, EARLY, B);
    copy_tuple(self, LATE, B);
    int64_t last_step = self->conditions.steps + STEPS_PER_SEARCH / DRIFT_TRIALS;
    for (int count = 1; count < 1 << DRIFT_DOUBLINGS; count++) {
        if (self->conditions.steps > last_step || !run_finitely(self, self->whole, EARLY, B, X))
            return false;
        copy_tuple(self, EARLY, X);
    }
    for (int i = 0; i < DRIFT_DOUBLINGS; i++) {
        if (!run_finitely(self, self->whole, LATE, LATE, X))
            return false;
        copy_tuple(self, LATE, X);
    }
    return true;
}

// A is left unmapped, as `initial=` is.
static bool factors_associate(examiner *self) {
    return combine_in_turn(self) && run_finitely(self, self->map, B, B, X) &&
           run_finitely(self, self->map, C, C, Y) && run_finitely(self, self->combine, X, Y, Z) &&
           run_finitely(self, self->combine, A, Z, LATE);
}

static bool factors_make_the_step(examiner *self) {
    self->conditions.has_overflowed = false;
    if (!run(self, self->whole, A, B, EARLY))
        return false;
    // Factors that fault where the step does not are wrong, which any other result will show.
    if (!run(self, self->map, B, B, X) || !run(self, self->combine, A, X, LATE))
        for (int i = 0; i < self->step->count; i++)
            self->tuples[LATE][i].integer = ~self->tuples[EARLY][i].integer;
    return !self->conditions.has_overflowed;
}

static bool map_is_idempotent(examiner *self) {
    return run(self, self->map, B, B, EARLY) && run(self, self->map, EARLY, EARLY, LATE);
}

static bool map_changes_nothing(examiner *self) {
    copy_tuple(self, EARLY, B);
    return run_finitely(self, self->map, B, B, LATE);
}

static bool map_keeps_results(examiner *self) {
    return run(self, self->whole, A, B, EARLY) && run(self, self->map, EARLY, EARLY, LATE);
}

static bool step_absorbs_map(examiner *self) {
    return run(self, self->whole, A, B, EARLY) && run(self, self->map, A, A, X) &&
           run(self, self->whole, X, B, LATE);
}

// `noise` is what rounding has been seen to do. A sum that cancels keeps the error of its terms.
static outcome compare_reals(const examiner *self, double early, double late, double noise,
                             double tolerance) {
    if (!isfinite(early) || !isfinite(late))
        return early == late || (isnan(early) && isnan(late)) ? AGREE : DIFFER;
    double gap = fabs(early - late);
    double scale = fmax(fmax(fabs(early), fabs(late)), self->conditions.largest_term / 100);
    if (gap > tolerance * scale + 16 * noise)
        return DIFFER;
    return gap > 1e-12 * scale ? DIFFER_SLIGHTLY : AGREE;
}

// Compares FINE_EARLY with FINE_LATE. EARLY and LATE are the same, or were rounded more.
static outcome compare_results(const examiner *self, bool is_long) {
    outcome worst = AGREE;
    for (int i = 0; i < self->step->count; i++) {
        ir_detail early = self->tuples[FINE_EARLY][i], late = self->tuples[FINE_LATE][i];
        ir_detail rough_early = self->tuples[EARLY][i], rough_late = self->tuples[LATE][i];
        outcome each = AGREE;
        if (is_real(self, i)) {
            double noise = fabs(early.real - rough_early.real) + fabs(late.real - rough_late.real);
            bool is_precise = is_long && self->step->accumulators[i].type == PS_F64;
            each = compare_reals(self, early.real, late.real, noise, is_precise ? 1e-5 : 1e-3);
        } else if (early.integer != late.integer && rough_early.integer != rough_late.integer) {
            each = DIFFER;
        }
        worst = each > worst ? each : worst;
    }
    return worst;
}

static outcome judge(examiner *self, law *apply) {
    self->conditions.largest_term = 0;
    if (!apply(self))
        return INCONCLUSIVE;
    copy_tuple(self, FINE_EARLY, EARLY);
    copy_tuple(self, FINE_LATE, LATE);
    bool is_long = apply == does_not_drift;
    outcome fine = compare_results(self, is_long);
    if (fine != DIFFER || is_long)
        return fine;
    self->conditions.is_coarse = true;
    bool has_run = apply(self);
    self->conditions.is_coarse = false;
    return has_run ? compare_results(self, false) : INCONCLUSIVE;
}

// Leaves FINE_EARLY and FINE_LATE as they were.
static bool drifts(examiner *self) {
    bool differs = judge(self, does_not_drift) == DIFFER;
    judge(self, associates);
    return differs;
}

// After DIFFER, the tuples hold the counterexample.
static outcome search(examiner *self, law *apply, ir_value_set set) {
    int conclusive = 0, drift_trials = apply == associates ? DRIFT_TRIALS : 0;
    outcome last = AGREE;
    self->conditions.steps = 0;
    for (int trial = 0; trial < TRIALS && last != DIFFER; trial++) {
        if (self->conditions.steps > STEPS_PER_SEARCH)
            break;
        for (int tuple = A; tuple <= C; tuple++)
            ir_draw_tuple(&self->values, set, trial, self->tuples[tuple]);
        last = judge(self, apply);
        conclusive += last != INCONCLUSIVE;
        if (last == DIFFER_SLIGHTLY && drift_trials-- > 0) {
            int64_t steps = self->conditions.steps;
            last = drifts(self) ? DIFFER : last;
            ps_charge_steps(self->arena,
                            (int)((self->conditions.steps - steps) / STEPS_PER_CHARGE));
            self->conditions.steps = steps;
        }
    }
    ps_charge_steps(self->arena, (int)(self->conditions.steps / STEPS_PER_CHARGE));
    if (last == DIFFER)
        return DIFFER;
    return conclusive < FEWEST_CONCLUSIVE ? INCONCLUSIVE : AGREE;
}

static const char *spell(const examiner *self, int tuple, int digits) {
    ps_text text = {.arena = self->arena};
    int count = self->step->count;
    for (int i = 0; i < count && i < MAX_SHOWN_SCALARS; i++) {
        ps_text_add(&text, i ? ", " : count > 1 ? "(" : "");
        ir_print_number(&text, self->step->accumulators[i].type, self->tuples[tuple][i], digits);
    }
    ps_text_add(&text, count > MAX_SHOWN_SCALARS ? ", ...)" : count > 1 ? ")" : "");
    return ps_text_string(&text);
}

static const char *describe_arguments(const examiner *self) {
    ps_text text = {.arena = self->arena};
    int shown = 0;
    IR_FOR_EACH (inst, self->step->function)
        if (inst->op == IR_CONSTANT && shown < MAX_SHOWN_SCALARS) {
            ps_text_printf(&text, "%s%s", shown++ ? ", " : " (with ", inst->memory->name);
            if (inst->memory->rank)
                ps_text_printf(&text, "[%d]", inst->detail.index);
            ps_text_add(&text, " = ");
            ir_print_number(&text, inst->type, ir_trial_argument(inst, self->conditions.setting),
                            7);
        }
    ps_text_add(&text, shown ? ")" : "");
    return ps_text_string(&text);
}

static const char *describe(const examiner *self) {
    int digits = 7;
    while (digits < 17 && !strcmp(spell(self, FINE_EARLY, digits), spell(self, FINE_LATE, digits)))
        digits++;
    return ps_format(self->arena,
                     "the elements %s, %s and %s give %s if the first two are combined first, but "
                     "%s if the last two are%s",
                     spell(self, A, 7), spell(self, B, 7), spell(self, C, 7),
                     spell(self, FINE_EARLY, digits), spell(self, FINE_LATE, digits),
                     describe_arguments(self));
}

ir_verdict ir_try_step(ps_arena *arena, const ir_step *step) {
    examiner self = start_examiner(arena, step);
    ir_value_set set = step->count > 1 ? IR_POSITIVE_VALUES : IR_FINITE_VALUES;
    outcome found = search(&self, associates, set);
    // Plain arithmetic that holds for some arguments is left for the launch to judge. A branch may
    // fail only on rare elements, which a sample would miss, so it must hold for all.
    bool branches = ir_contains(step->function, IR_SELECT) || ir_contains(step->function, IR_IF);
    while ((found == DIFFER) != branches && self.has_arguments &&
           self.conditions.setting + 1 < IR_ARGUMENT_SETTINGS) {
        self.conditions.setting++;
        found = search(&self, associates, set);
    }
    if (found == DIFFER)
        return (ir_verdict){IR_NOT_ASSOCIATIVE, describe(&self)};
    if (step->count > 1 && found == AGREE)
        found = search(&self, associates, IR_FINITE_VALUES);
    if (found == DIFFER)
        return (ir_verdict){IR_ONLY_FOR_POSITIVES, NULL};
    return (ir_verdict){found == AGREE && !self.has_arguments ? IR_ASSOCIATIVE : IR_UNSURE, NULL};
}

bool ir_try_factors(ps_arena *arena, const ir_step *step, ir_factors factors,
                    bool must_be_idempotent) {
    examiner self = start_examiner(arena, step);
    self.map = prepare(&self, factors.map);
    self.combine = prepare(&self, factors.combine);
    int settings = self.has_arguments ? IR_ARGUMENT_SETTINGS : 1;
    for (; self.conditions.setting < settings; self.conditions.setting++)
        if ((must_be_idempotent && search(&self, map_is_idempotent, IR_FINITE_VALUES) != AGREE) ||
            search(&self, factors_associate, IR_FINITE_VALUES) != AGREE ||
            search(&self, factors_make_the_step, IR_EXTREME_VALUES) != AGREE)
            return false;
    return true;
}

bool ir_try_first_step(ps_arena *arena, const ir_step *step, const ir_function *first_step) {
    examiner self = start_examiner(arena, step);
    self.map = prepare(&self, first_step);
    return search(&self, map_changes_nothing, IR_FINITE_VALUES) == DIFFER &&
           search(&self, map_keeps_results, IR_EXTREME_VALUES) == AGREE &&
           search(&self, step_absorbs_map, IR_EXTREME_VALUES) == AGREE;
}
