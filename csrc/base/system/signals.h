// Undoes a driver's changes to signal handlers: one that is built on LLVM replaces the host's.
#ifndef PS_BASE_SIGNALS_H
#define PS_BASE_SIGNALS_H

// Calls work(context) with SIGINT held back, then restores each handler that it replaced. It needs
// no lock.
void ps_run_keeping_signal_handlers(void (*work)(void *), void *context);

#endif
