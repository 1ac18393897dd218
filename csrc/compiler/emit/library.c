// Picks the helpers that generated code needs out of the library in opencl/.
//
// The library is a list of paragraphs, each of which uses only those before it. A paragraph is
// needed if the code, or a paragraph that is needed, mentions a name that it defines. In it, $N
// stands for the number of SIMD lanes.
#include <string.h>

#include "compiler/emit/emitter.h"

// The .cl files, embedded at build time.
extern const char ps_cl_scalars[], ps_cl_lanes[], ps_cl_lanes_memory[], ps_cl_lanes_exponential[],
    ps_cl_lanes_rsqrt[], ps_cl_lanes_trigonometry[], ps_cl_faults[], ps_cl_printing[],
    ps_cl_atomics[], ps_cl_ptx[];

typedef PS_LIST(const char *) paragraph_list;

int ps_library_lanes(const ps_emitter *self) {
    enum { FEWEST_LANES = 8 };
    const ps_strategy *strategy = &self->unit->strategy;
    // A scalar map keeps the width that its lanes would have had, for its slow functions.
    bool has_vectors = strategy->is_simd || strategy->kind == PS_TEMPLATE_MAP_SCALAR;
    return has_vectors ? strategy->width : FEWEST_LANES;
}

void ps_instantiate(ps_emitter *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *line = ps_vformat(self->arena, format, arguments);
    va_end(arguments);
    for (int i = 0; i < self->instantiations.count; i++)
        if (strcmp(self->instantiations.items[i], line) == 0)
            return;
    PS_APPEND(self->arena, self->instantiations, line);
}

static size_t word_length(const char *text) {
    return strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
}

bool ps_mentions(const char *text, const char *word) {
    for (const char *found = text; (found = strstr(found, word)); found++)
        if ((found == text || !word_length(found - 1)) && !word_length(found + strlen(word)))
            return true;
    return false;
}

// The macro, or at the left margin the ps_ function or type, that a line defines. Else NULL.
static const char *defined_name(ps_arena *arena, const char *line, const char *end) {
    if (strncmp(line, "#define ", 8) == 0)
        return ps_copy_string(arena, line + 8, word_length(line + 8));
    for (const char *word = line; *line != ' ' && *line != '#' && word < end; word++) {
        size_t length = strncmp(word, " ps_", 4) == 0 ? word_length(word + 1) : 0;
        if (length && strchr("(;", word[1 + length]))
            return ps_copy_string(arena, word + 1, length);
    }
    return NULL;
}

static bool is_needed(ps_arena *arena, const char *paragraph, const char *users) {
    for (const char *line = paragraph, *end = NULL; (end = strchr(line, '\n')); line = end + 1) {
        const char *name = defined_name(arena, line, end);
        if (name && ps_mentions(users, name))
            return true;
    }
    return false;
}

static void add_line(const ps_emitter *self, ps_text *text, const char *line, const char *end) {
    for (const char *mark = NULL; (mark = memchr(line, '$', (size_t)(end - line))); line = mark + 2)
        ps_text_printf(text, "%.*s%d", (int)(mark - line), line, ps_library_lanes(self));
    ps_text_add_bytes(text, line, (size_t)(end - line) + 1);
}

// Comments at the left margin are for the library's readers, and stay behind.
static void split(const ps_emitter *self, const char *file, paragraph_list *paragraphs) {
    ps_text text = {.arena = self->arena};
    for (const char *line = file, *end = NULL; (end = strchr(line, '\n')); line = end + 1) {
        if (line != end && strncmp(line, "//", 2) != 0)
            add_line(self, &text, line, end);
        if ((line == end || !end[1]) && text.length) {
            PS_APPEND(self->arena, *paragraphs, ps_text_string(&text));
            text = (ps_text){.arena = self->arena};
        }
    }
}

// Lists as long as a vector.
static const char *lane_lists(const ps_emitter *self) {
    ps_text numbers = {.arena = self->arena}, each = {.arena = self->arena};
    for (int lane = 0; lane < ps_library_lanes(self); lane++) {
        ps_text_printf(&numbers, "%s%d", lane ? ", " : "", lane);
        ps_text_printf(&each, "%s%sf(%d, %X, x, y)", lane ? "," : "", lane % 6 ? " " : " \\\n    ",
                       lane, (unsigned)lane);
    }
    return ps_format(self->arena,
                     "#define PS_LANE_NUMBERS ((int$N)(%s))\n\n#define PS_EACH_LANE(f, x, y)%s\n",
                     ps_text_string(&numbers), ps_text_string(&each));
}

// Each once, so that there is little to search however long the code is.
static void add_library_names(ps_text *names, const char *code) {
    for (const char *word = code; (word = strpbrk(word, "pP")); word += word_length(word)) {
        if (strncmp(word, "ps_", 3) != 0 && strncmp(word, "PS_", 3) != 0)
            continue;
        const char *name = ps_copy_string(names->arena, word, word_length(word));
        if (!ps_mentions(ps_text_string(names), name))
            ps_text_printf(names, "%s ", name);
    }
}

void ps_emit_library(ps_emitter *self, const char *code, ps_text *text) {
    const char *files[] = {ps_cl_scalars,
                           lane_lists(self),
                           ps_cl_lanes,
                           ps_cl_lanes_memory,
                           ps_cl_lanes_exponential,
                           ps_cl_lanes_rsqrt,
                           ps_cl_lanes_trigonometry,
                           ps_cl_faults,
                           ps_cl_printing,
                           ps_cl_atomics,
                           ps_cl_ptx};
    paragraph_list paragraphs = {0};
    for (int i = 0; i < PS_COUNT_OF(files); i++)
        split(self, files[i], &paragraphs);
    ps_text instantiations = {.arena = self->arena}, users = {.arena = self->arena};
    for (int i = 0; i < self->instantiations.count; i++)
        ps_text_printf(&instantiations, "%s\n", self->instantiations.items[i]);
    add_library_names(&users, code);
    ps_text_add(&users, ps_text_string(&instantiations));
    for (int i = paragraphs.count - 1; i >= 0; i--) {
        if (!is_needed(self->arena, paragraphs.items[i], ps_text_string(&users)))
            paragraphs.items[i] = "";
        ps_text_add(&users, paragraphs.items[i]);
    }
    for (int i = 0; i < paragraphs.count; i++)
        ps_text_add(text, paragraphs.items[i]);
    ps_text_add(text, ps_text_string(&instantiations));
}
