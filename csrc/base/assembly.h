// Defines a function in assembly, in each system's dialect. Its instructions end with line breaks.
#ifndef PS_BASE_ASSEMBLY_H
#define PS_BASE_ASSEMBLY_H

#if defined(__APPLE__)
#define PS_ASSEMBLY_FUNCTION(name, body)                                                           \
    __asm__(".text\n.p2align 4\n.globl _" #name "\n.private_extern _" #name "\n_" #name ":"        \
            "\n" body)
#elif defined(_WIN32)
#define PS_ASSEMBLY_FUNCTION(name, body)                                                           \
    __asm__(".text\n.p2align 4\n.globl " #name "\n" #name ":\n" body)
#else
#define PS_ASSEMBLY_FUNCTION(name, body)                                                           \
    __asm__(".pushsection .text\n.p2align 4\n.globl " #name "\n.hidden " #name "\n.type " #name    \
            ", %function\n" #name ":\n" body ".size " #name ", . - " #name "\n.popsection")
#endif

#endif
