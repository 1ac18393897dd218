// Finding a definition's text, and the comment above it.
#include "compiler/front/front.h"

// How far from a token anything is looked for, which bounds the work for each of many kernels.
enum { REACH = 1 << 14 };

static ps_excerpt excerpt_between(ps_location where, int start, int end) {
    return (ps_excerpt){where->file->name, where->line, where->file->text + start, end - start};
}

ps_excerpt ps_excerpt_of(const ps_token *from, const ps_token *to) {
    ps_location first = ps_outermost(&from->pos), last = ps_outermost(&to->pos);
    if (last->file->text != first->file->text || last->offset < first->offset)
        last = first;
    // Pasted names, and names cut by a line continuation, are not as long as they were written.
    const char *text = last->file->text + last->offset;
    int most = to->pos.expanded_from ? REACH : ps_token_at(last)->name->length;
    int length = 0;
    while (length < most && text[length] && text[length] != '\n')
        length++;
    return excerpt_between(first, first->offset, last->offset + length);
}

static bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

static int skip_blanks_back(const char *text, int offset) {
    for (int steps = 0; steps < REACH && offset > 0 && is_blank(text[offset - 1]); steps++)
        offset--;
    return offset;
}

static int count_comments_before(const ps_comments *comments, int offset) {
    int low = 0;
    for (int high = comments->count; low < high;) {
        int middle = low + (high - low) / 2;
        if (comments->items[middle].end <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool adjoins(const char *text, int comment_end, int offset) {
    offset = skip_blanks_back(text, offset);
    if (offset > comment_end && text[offset - 1] == '\n')
        offset = skip_blanks_back(text, offset - 1);
    return offset <= comment_end;
}

ps_excerpt ps_comment_above(ps_location where) {
    where = ps_outermost(where);
    const char *text = where->file->text;
    const ps_comments *comments = where->file->comments;
    int count = count_comments_before(comments, where->offset);
    int end = count ? comments->items[count - 1].end : 0;
    int start = end;
    int next = where->offset;
    while (count && end - next < REACH && adjoins(text, comments->items[count - 1].end, next)) {
        next = comments->items[--count].start;
        int margin = skip_blanks_back(text, next);
        if (margin == 0 || text[margin - 1] == '\n')
            start = next;
    }
    return excerpt_between(where, start, end);
}
