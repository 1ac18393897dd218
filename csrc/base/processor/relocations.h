// The part of loading an ELF object file that depends on the processor: how its code names an
// address, and how it calls the host. Any thread may call these, without the host's lock.
#ifndef PS_BASE_RELOCATIONS_H
#define PS_BASE_RELOCATIONS_H

#include <stdbool.h>
#include <stdint.h>

// A jump to a symbol, and its address. These serve both as a linker's PLT and as its GOT.
typedef struct {
    unsigned char code[32];
    const char *address;
} ps_stub;

// Whether an object file's header names this processor.
bool ps_is_own_machine(unsigned machine);

// A function of the host's takes at most four arguments, and either all or none are floating-point.
void ps_write_stub(ps_stub *stub, const char *address);

// Makes the bytes at `place` refer to the stub's symbol. Calls of the host's functions go through
// the stub. False if the type is unknown, or the symbol is out of its reach.
bool ps_relocate(char *place, uint32_t type, const ps_stub *stub, bool is_hosts, int64_t addend);

#endif
