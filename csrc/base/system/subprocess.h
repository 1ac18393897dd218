// Running another program as a filter. Any thread may, without the host's lock.
#ifndef PS_BASE_SUBPROCESS_H
#define PS_BASE_SUBPROCESS_H

#include "base/bytes.h"

// Runs the program at arguments[0], a list that ends with NULL, and waits for it. Its input is the
// texts of `input`, another such list. Returns 0 or an errno. The caller frees the data of *output
// and *errors, which a zero byte follows. There is no exit status, since a host that ignores
// SIGCHLD is not told it: judge by the output.
int ps_run_filter(const char *const *arguments, const char *const *input, ps_bytes *output,
                  ps_bytes *errors);

#endif
