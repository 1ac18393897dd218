// The front end: Brook text in, typed trees (tree.h) out. unit.c runs its stages in order:
//     preprocess/        text to tokens (token.h)
//     parse/top_level.c  an index of what the file declares (symbols.h)
//     parse/             each kernel and whatever it reaches, so host code need not be valid
//     templates/         instances of templates, which the parser reads as it does the rest
//     check/             called by the parser for each node: types, conversions and constants
#ifndef PS_COMPILER_FRONT_FRONT_H
#define PS_COMPILER_FRONT_FRONT_H

#include "compiler/front/token.h"
#include "compiler/front/tree.h"

// A piece of the source as the user wrote it, for help and for notebooks.
typedef struct {
    const char *filename;
    int line;
    const char *text; // UTF-8, not terminated. It points into the file.
    int length;
} ps_excerpt;

// From one token to the end of another. What a macro made is shown as the use of that macro.
ps_excerpt ps_excerpt_of(const ps_token *from, const ps_token *to);
// The comments that end on the token's line or the one above, with their markers. A blank line
// ends them, and one that trails other code belongs to that code. It may be empty.
ps_excerpt ps_comment_above(ps_location where);

typedef struct {
    const char *name; // May have parameters, as in "SQUARE(x)".
    const char *value;
} ps_define;

// Returns false if there is no such file. The bytes need only last until the next call.
// The compiler opens no file itself, so that its host can record and replay what was included.
typedef bool ps_file_reader(void *user, const char *path, const void **bytes, size_t *size);

// Nothing here needs to outlive the call that takes it.
typedef struct {
    const char *filename; // For messages; quoted includes are looked for beside it first.
    const void *bytes;    // UTF-8, with \n line ends. Any other bytes are safe, but stray.
    size_t size;
    const ps_define *defines;
    int define_count;
    const char *const *include_dirs;
    int include_dir_count;
    ps_file_reader *read_file; // NULL if nothing can be included.
    void *reader_state;
} ps_source;

// Where a call from Python shows the value of a template's parameter.
typedef struct {
    int parameter, argument; // Of the template, and of the kernel.
    const char *path;        // The field of a struct, as in ps_field.
    int axis;                // From the end, so negative. 0 for the dtype.
    bool is_complex;         // The dtype is `T complex`.
} ps_clue;

typedef struct {
    const char *name, *declaration;
    ps_role role;
} ps_outlined_param;

typedef struct {
    const ps_token *name;
    const ps_type *integer; // NULL if it stands for a type.
} ps_template_parameter;

// What is known of a kernel template without its arguments. A source that ends in
// `#pragma pystream instance name<arguments>` has that instance as its only kernel.
typedef struct {
    const ps_template_parameter *parameters;
    int parameter_count;
    PS_LIST(ps_outlined_param) params;
    PS_LIST(ps_clue) clues;
} ps_template_outline;

// A function marked `kernel` or `reduce`.
typedef struct {
    const char *name;
    bool is_entry_point;                // It returns void, so it can be launched.
    const ps_function *function;        // NULL if it, or anything that it uses, has an error.
    const ps_template_outline *outline; // In its place, for a template.
    const ps_diagnostic *error;
    ps_excerpt comment, text; // What stands above it, and the whole definition.
} ps_unit_kernel;

typedef struct {
    const char *name; // A tag or a typedef's name.
    const ps_type *type;
} ps_named_struct;

// What a notebook cell offers to later ones.
typedef struct {
    const char *name;
    ps_excerpt where; // A macro's whole definition, after #define.
    bool is_macro;
} ps_export;

typedef struct {
    PS_LIST(ps_unit_kernel) kernels; // In the order of the source.
    PS_LIST(ps_named_struct) structs;
    PS_LIST(ps_export) exports; // Empty unless the source is a cell.
    int global_count;
} ps_unit;

// An error that belongs to one kernel is recorded there. Any other fails through ps_fail.
const ps_unit *ps_parse_unit(ps_context *context, const ps_source *source);

typedef struct {
    const char *name;
    const char *category; // "keyword", "type", "constant" or "function".
} ps_term;

typedef PS_LIST(ps_term) ps_vocabulary;

// Every name that has a meaning before a source declares anything, in no order.
ps_vocabulary ps_list_vocabulary(ps_arena *arena);

#endif
