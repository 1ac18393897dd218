// The C library's one handler that Python needs is that of Ctrl-C, which drivers leave alone.
#include "base/system/signals.h"

void ps_run_keeping_signal_handlers(void (*work)(void *), void *context) {
    work(context);
}
