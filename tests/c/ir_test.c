// The verifier refuses what is malformed, and a FOR's counter has the range that it can take.
#include <stdlib.h>

#include "check.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/verify.h"

static ps_arena arena;

// block { for (counter = 0; counter < 8; counter++) variable = counter + 1; exit }
typedef struct {
    ir_builder builder;
    ir_inst *variable, *block, *loop, *sum, *set, *exit;
} sample;

static sample build_sample(void) {
    sample self = {.builder = ir_start_function(&arena, false)};
    ir_builder *builder = &self.builder;
    ir_inst *zero = ir_integer(builder, PS_I32, 0), *one = ir_integer(builder, PS_I32, 1);
    self.variable = ir_variable(builder, PS_I32, NULL);
    self.block = ir_open(builder, IR_BLOCK, NULL);
    self.loop = ir_open_for(builder, zero, ir_integer(builder, PS_I32, 8), one, (ir_detail){0});
    self.sum = ir_binary(builder, IR_ADD, ir_counter(self.loop), one);
    ir_set(builder, self.variable, self.sum);
    self.set = builder->block->last;
    ir_close(builder, self.loop);
    self.exit = ir_exit(builder, self.block);
    ir_close(builder, self.block);
    return self;
}

// Checks what the verifier says of the sample, and then renews it.
static void expect(sample *self, const char *problem, const ir_inst *where) {
    const ir_inst *culprit = NULL;
    CHECK_CONTAINS(ir_verify(self->builder.function, &culprit), problem);
    CHECK(culprit == where);
    *self = build_sample();
}

static void test_verifier(void) {
    sample self = build_sample();
    const ir_inst *culprit = NULL;
    CHECK(!ir_verify(self.builder.function, &culprit));

    const ir_inst *late_use = ir_unary(&self.builder, IR_NEG, self.sum);
    expect(&self, "not in scope", late_use);
    self.sum->args[1] = ir_integer(&self.builder, PS_I64, 1);
    expect(&self, "types", self.sum);
    self.sum->args[1] = self.variable;
    expect(&self, "not a value", self.sum);
    self.sum->arg_count = 1;
    expect(&self, "number of operands", self.sum);
    self.sum->id = self.variable->id;
    expect(&self, "id of its own", self.sum);
    self.set->previous = NULL;
    expect(&self, "list is broken", self.set);
    ir_unlink(self.variable);
    expect(&self, "no such variable", self.set);
    ir_unlink(ir_counter(self.loop));
    expect(&self, "must start with its COUNTER", self.loop);
    self.exit->link = self.loop;
    expect(&self, "leave a BLOCK that holds it", self.exit);

    ir_memory memory = {.space = IR_PRIVATE, .type = PS_I32, .rank = 1, .lengths = {4}};
    const ir_inst *load = ir_load(&self.builder, &memory, self.loop->args[0]);
    expect(&self, "no such array", load);
}

static void test_counter_ranges(void) {
    static const struct {
        int64_t start, limit, step;
        int kind;
        int64_t low, high;
    } rows[] = {{0, 8, 1, 0, 0, 7},
                {0, 8, 3, IR_FOR_INCLUSIVE, 0, 8},
                {9, 2, -1, IR_FOR_FALLS, 3, 9},
                {0, INT32_MAX, 1, 0, 0, INT32_MAX - 1},
                // These wrap.
                {0, INT32_MAX, 1, IR_FOR_INCLUSIVE, INT32_MIN, INT32_MAX},
                {0, INT32_MAX, 2, 0, INT32_MIN, INT32_MAX},
                {0, INT32_MIN, -3, IR_FOR_FALLS, INT32_MIN, INT32_MAX},
                {0, 8, -1, 0, INT32_MIN, INT32_MAX}};
    for (int i = 0; i < PS_COUNT_OF(rows); i++) {
        ir_builder builder = ir_start_function(&arena, false);
        const ir_inst *loop = ir_open_for(&builder, ir_integer(&builder, PS_I32, rows[i].start),
                                          ir_integer(&builder, PS_I32, rows[i].limit),
                                          ir_integer(&builder, PS_I32, rows[i].step),
                                          (ir_detail){.kind = (int16_t)rows[i].kind});
        CHECK_INT(ir_counter(loop)->low, rows[i].low);
        CHECK_INT(ir_counter(loop)->high, rows[i].high);
    }
}

int main(void) {
    jmp_buf escape;
    arena.escape = &escape;
    if (setjmp(escape))
        abort(); // Out of memory.
    test_verifier();
    test_counter_ranges();
    ps_arena_release(&arena);
    return check_status();
}
