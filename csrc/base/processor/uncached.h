// Writes that go past the cache, which saves reading the lines that they replace.
#ifndef PS_BASE_UNCACHED_H
#define PS_BASE_UNCACHED_H

#include <stdint.h>

// An output this large will have left the cache before it is read.
enum { PS_UNCACHED_BYTES = 32 << 20 };

// As memcpy. Other threads may see the bytes only after ps_finish_uncached_copies.
void ps_copy_uncached(char *to, const char *from, int64_t nbytes);
void ps_finish_uncached_copies(void);

#endif
