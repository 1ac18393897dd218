// Chooses among the ways to make an update atomic, which atomics.cl defines.
#include "compiler/emit/emitter.h"

const char *ps_atomic_function(ps_emitter *self, const ir_inst *inst) {
    static const char *const kinds[] = {"add", "min", "max", "and", "or", "xor", "exchange", "cas"};
    const char *space = inst->memory->space == IR_SHARED ? "local" : "global";
    const char *type = ps_scalar_name(inst->type), *kind = kinds[inst->detail.kind];
    ps_generator *generator = self->generator;
    int bytes = ps_scalar_bytes(inst->type);
    generator->uses_atomics = true;
    if (inst->memory->space == IR_SHARED && generator->strategy.kind == PS_TEMPLATE_MAP_CPU) {
        ps_use_helper(generator,
                      ps_format(self->arena, "PS_DEFINE_BIN_UPDATE(%s, %s)", kind, type));
        return ps_format(self->arena, "ps_update_%s_%s", kind, type);
    }
    ps_use_helper(generator,
                  ps_format(self->arena, "PS_DEFINE_CAS_%d(%s, %s)", 8 * bytes, space, type));
    const char *way = "RETRIED";
    if (ps_is_integer(inst->type) && bytes == 4)
        way = "NATIVE";
    else if (ps_is_integer(inst->type) && bytes == 8 && inst->detail.kind == IR_ATOMIC_ADD)
        way = "NATIVE_LONG";
    else if (ps_is_float(inst->type) && inst->detail.kind == IR_ATOMIC_ADD &&
             generator->key->target.has_ptx)
        way = "PTX";
    if (inst->detail.kind != IR_ATOMIC_CAS)
        ps_use_helper(generator, ps_format(self->arena, "PS_DEFINE_%s_ATOMIC(%s, %s, %s)", way,
                                           kind, space, type));
    return ps_format(self->arena, "ps_atomic_%s_%s_%s", kind, space, type);
}
