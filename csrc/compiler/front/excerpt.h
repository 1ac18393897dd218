// Pieces of the source as the user wrote them, for help and for notebooks.
#ifndef PS_COMPILER_FRONT_EXCERPT_H
#define PS_COMPILER_FRONT_EXCERPT_H

#include "compiler/front/token.h"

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

#endif
