// What bounds the translator's time, memory and stack. Passing any of these is a compile error.
#ifndef PS_COMPILER_FRONT_LIMITS_H
#define PS_COMPILER_FRONT_LIMITS_H

enum {
    PS_MAX_TRANSLATION_BYTES = 256 << 20, // For a whole source, through every stage.
    PS_MAX_SOURCE_BYTES = 16 << 20,       // With every included file, each time it is included.
    PS_MAX_TOKENS = 1000000,              // After preprocessing.
    PS_MAX_NAME_LENGTH = 512,             // Also of a number, and of a quoted file name.
    PS_MAX_KERNELS = 8192,
    PS_MAX_INCLUDE_DEPTH = 64,
    PS_MAX_INCLUDES = 4096,
    PS_MAX_MACRO_NESTING = 200,
    PS_MAX_MACRO_WORK = 2000000, // Tokens that macros hold or copy, and characters joined.
    PS_MAX_EXPRESSION_NESTING = 256,
    PS_MAX_STATEMENT_NESTING = 100,
    PS_MAX_TYPE_NESTING = 32, // Structs in structs, and declarations that wait on later ones.
    PS_MAX_CALL_DEPTH = 64,   // Functions in one chain of calls, the kernel included.
    PS_MAX_TEMPLATE_PARAMETERS = 32,
    PS_MAX_INSTANCES = 4096, // Of all templates together.
    PS_MAX_PARAMETERS = 1024,
    PS_MAX_FIELDS = 1024, // Numeric members of a struct, those of nested structs included.
    PS_MAX_GROUP_SIZE = 1024,
    PS_MAX_COMMENTS = 1 << 18 // Of one file. Later ones are not kept for help.
};

#define PS_MAX_TYPE_BYTES (1LL << 40)

#endif
