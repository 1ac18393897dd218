// Notebook cells. Each is a source with names of its own, so that two may define the same one.
// pystream/_language/cells.py joins them with pragmas, which pickles hold too:
//     #pragma pystream cell
//     #pragma pystream from "other cell" name ...   imports each that is used and not defined
//     #pragma pystream doubt name                   poisons a macro
#include <string.h>

#include "compiler/front/symbols.h"

typedef struct {
    const char *path;
    ps_names *names;
} cell;

typedef struct {
    ps_front *front;
    const ps_source *source;
    PS_LIST(cell) cells;
} notebook;

static const ps_symbol *definition_of(const ps_name *name) {
    for (int space = 0; space < PS_SPACE_COUNT; space++)
        if (name->global[space] && !ps_is_host_only(name->global[space]))
            return name->global[space];
    return NULL;
}

static ps_names *read_cell(notebook *self, ps_location use, const char *path) {
    ps_front *front = self->front;
    ps_source source = *self->source;
    source.filename = path;
    if (!source.read_file ||
        !source.read_file(source.reader_state, path, &source.bytes, &source.size))
        ps_fail(front->context, use, "there is no cell '%s'", path);
    ps_names *names = PS_NEW(front->arena, ps_names);
    ps_names_init(names, front->arena);
    ps_predeclare(names);
    ps_index_top_level(front, ps_preprocess(front->context, names, &source).tokens);
    PS_APPEND(front->arena, self->cells, (cell){path, names});
    return names;
}

static ps_names *find_cell(notebook *self, const ps_token *quoted) {
    const ps_name *name = quoted->name;
    const char *path = ps_copy_string(self->front->arena, name->text + 1, (size_t)name->length - 2);
    ps_charge_steps(self->front->arena, self->cells.count);
    for (int i = 0; i < self->cells.count; i++)
        if (strcmp(self->cells.items[i].path, path) == 0)
            return self->cells.items[i].names;
    return read_cell(self, &quoted->pos, path);
}

// Cells may import from each other in a cycle, so each is read once and joins the work list.
void ps_join_cells(ps_front *front, const ps_source *source) {
    notebook self = {.front = front, .source = source};
    PS_APPEND(front->arena, self.cells,
              (cell){source->filename ? source->filename : "", &front->names});
    for (int i = 0; i < self.cells.count; i++) {
        const ps_names *names = self.cells.items[i].names;
        for (int slot = 0; slot < names->capacity; slot++) {
            ps_name *name = names->slots[slot];
            if (!name || !name->imported_from || !name->mentions || definition_of(name))
                continue;
            const ps_name *exported =
                ps_find_name(find_cell(&self, name->imported_from), name->text);
            for (int space = 0; exported && space < PS_SPACE_COUNT; space++)
                name->global[space] = exported->global[space];
        }
    }
}

// A later cell gets a macro as text, so its poison must be text too.
static ps_excerpt exported_macro(const ps_front *front, const ps_name *name) {
    ps_excerpt definition = ps_macro_excerpt(name->macro);
    if (name->poison && ps_macro_has_body(name->macro)) {
        definition.text = ps_format(front->arena, "%.*s\n\n#pragma pystream doubt %s",
                                    definition.length, definition.text, name->text);
        definition.length = (int)strlen(definition.text);
    }
    return definition;
}

void ps_list_exports(ps_front *front) {
    for (int slot = 0; slot < front->names.capacity; slot++) {
        const ps_name *name = front->names.slots[slot];
        const ps_symbol *symbol = name ? definition_of(name) : NULL;
        if (symbol)
            PS_APPEND(front->arena, front->unit->exports,
                      (ps_export){name->text, ps_excerpt_of(symbol->token, symbol->token), false});
        if (name && name->macro)
            PS_APPEND(front->arena, front->unit->exports,
                      (ps_export){name->text, exported_macro(front, name), true});
    }
}

static bool is_same_type(const ps_type *a, const ps_type *b) {
    while (a->kind == PS_TYPE_ARRAY && b->kind == PS_TYPE_ARRAY && a->length == b->length) {
        a = a->element;
        b = b->element;
    }
    return a == b;
}

static bool has_same_members(const ps_type *a, const ps_type *b) {
    if (a->member_count != b->member_count)
        return false;
    for (int i = 0; i < a->member_count; i++)
        if (strcmp(a->members[i].name, b->members[i].name) != 0 ||
            !is_same_type(a->members[i].type, b->members[i].type))
            return false;
    return true;
}

const ps_type *ps_share_struct(ps_front *front, const ps_type *type) {
    ps_charge_steps(front->arena, front->shared_structs.count);
    for (int i = 0; i < front->shared_structs.count; i++) {
        const ps_named_struct *known = &front->shared_structs.items[i];
        if (strcmp(known->name, type->name) == 0 && has_same_members(known->type, type))
            return known->type;
    }
    PS_APPEND(front->arena, front->shared_structs, (ps_named_struct){type->name, type});
    return type;
}
