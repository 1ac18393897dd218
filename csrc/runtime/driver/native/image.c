// The part of ELF that clang writes for position-independent code. An image has a stub for every
// symbol, and then the sections.
#include "runtime/driver/native/image.h"

#include <string.h>

#include "base/integers.h"
#include "base/processor/relocations.h"
#include "base/system/pages.h"

typedef struct {
    unsigned char magic[16];
    uint16_t type, machine;
    uint32_t version;
    uint64_t entry, segments_at, sections_at;
    uint32_t flags;
    uint16_t size, segment_size, segment_count, section_size, section_count, names_section;
} elf_header;

typedef struct {
    uint32_t name, type;
    uint64_t flags, address, at, size;
    uint32_t link, info;
    uint64_t alignment, entry_size;
} elf_section;

typedef struct {
    uint32_t name;
    uint8_t info, other;
    uint16_t section;
    uint64_t value, size;
} elf_symbol;

typedef struct {
    uint64_t at;
    uint32_t type, symbol;
    int64_t addend;
} elf_relocation;

enum { ET_REL = 1, SHT_SYMTAB = 2, SHT_RELA = 4, SHT_NOBITS = 8 };
enum { SHF_WRITE = 1, SHF_ALLOC = 2, SHN_UNDEF = 0 };
enum { FRAME_ALIGNMENT_BYTES = 256 };

typedef struct {
    const unsigned char *bytes;
    const elf_section *sections;
    int section_count;
    const elf_symbol *symbols;
    size_t symbol_count;
    const char *symbol_names, *section_names;
} object_file;

bool ps_is_object_file(ps_bytes bytes) {
    const elf_header *header = (const elf_header *)bytes.data;
    if (bytes.size < sizeof *header || memcmp(header->magic, "\177ELF\2\1", 6) != 0 ||
        header->type != ET_REL || !ps_is_own_machine(header->machine) ||
        header->sections_at > bytes.size ||
        header->section_count * sizeof(elf_section) > bytes.size - header->sections_at)
        return false;
    const elf_section *sections = (const elf_section *)(bytes.data + header->sections_at);
    for (const elf_section *each = sections; each < sections + header->section_count; each++)
        if (each->type != SHT_NOBITS &&
            (each->at > bytes.size || each->size > bytes.size - each->at))
            return false;
    return header->names_section < header->section_count;
}

static object_file parse(ps_bytes file) {
    const elf_header *header = (const elf_header *)file.data;
    object_file self = {file.data, (const elf_section *)(file.data + header->sections_at),
                        .section_count = header->section_count};
    self.section_names = (const char *)file.data + self.sections[header->names_section].at;
    for (int i = 0; i < self.section_count; i++)
        if (self.sections[i].type == SHT_SYMTAB) {
            self.symbols = (const elf_symbol *)(file.data + self.sections[i].at);
            self.symbol_count = self.sections[i].size / sizeof(elf_symbol);
            self.symbol_names = (const char *)file.data + self.sections[self.sections[i].link].at;
        }
    return self;
}

// Where a section starts in the image. Past the last, it is the image's size.
static int64_t offset_of(const object_file *file, int section) {
    int64_t offset = (int64_t)(file->symbol_count * sizeof(ps_stub));
    for (int i = 0; i <= section && i < file->section_count; i++)
        if (file->sections[i].flags & SHF_ALLOC)
            offset = ps_round_up(offset, (int64_t)file->sections[i].alignment) +
                     (i < section ? (int64_t)file->sections[i].size : 0);
    return offset;
}

// NULL for one that is not loaded.
static char *address_of(const object_file *file, char *start, int section) {
    bool is_loaded = section < file->section_count && file->sections[section].flags & SHF_ALLOC;
    return is_loaded ? start + offset_of(file, section) : NULL;
}

// Threads share an image, so it may have no variables. Only the loader writes to .data.rel.ro.
static ps_status copy_sections(const object_file *file, char *start, ps_error *err) {
    for (int i = 0; i < file->section_count; i++) {
        const elf_section *section = &file->sections[i];
        const char *name = file->section_names + section->name;
        if (section->flags & SHF_WRITE && section->size && !strstr(name, ".data.rel.ro"))
            return ps_error_set(err, PS_DEVICE_ERROR, "it has variables, in %.200s", name);
        if (section->flags & SHF_ALLOC && section->type != SHT_NOBITS)
            memcpy(start + offset_of(file, i), file->bytes + section->at, section->size);
    }
    return PS_OK;
}

static ps_status write_stubs(const object_file *file, char *start, ps_resolver *resolve,
                             ps_error *err) {
    for (size_t i = 1; i < file->symbol_count; i++) {
        const elf_symbol *symbol = &file->symbols[i];
        const char *name = file->symbol_names + symbol->name;
        char *address =
            symbol->section == SHN_UNDEF ? resolve(name) : address_of(file, start, symbol->section);
        if (!address && symbol->section == SHN_UNDEF)
            return ps_error_set(err, PS_DEVICE_ERROR, "the system has no function %.200s", name);
        ps_write_stub((ps_stub *)start + i, address ? address + symbol->value : NULL);
    }
    return PS_OK;
}

static ps_status relocate(const object_file *file, char *start, const elf_section *list,
                          ps_error *err) {
    const elf_relocation *items = (const elf_relocation *)(file->bytes + list->at);
    char *section = address_of(file, start, (int)list->info);
    for (size_t i = 0; section && i < list->size / sizeof *items; i++) {
        const elf_relocation *each = &items[i];
        const ps_stub *stub = (const ps_stub *)start + each->symbol;
        bool is_hosts = file->symbols[each->symbol].section == SHN_UNDEF;
        if (!stub->address ||
            !ps_relocate(section + each->at, each->type, stub, is_hosts, each->addend))
            return ps_error_set(err, PS_DEVICE_ERROR, "a relocation of type %u cannot be applied",
                                each->type);
    }
    return PS_OK;
}

// Each entry is a function's address and then the size of its frame, seven bits to a byte. OpenCL C
// has no recursion, so the sum is a bound.
static size_t sum_frames(const unsigned char *next, const unsigned char *end) {
    size_t sum = 0;
    while (end - next > (ptrdiff_t)sizeof(uint64_t)) {
        next += sizeof(uint64_t);
        for (int shift = 0, more = 1; more && next < end && shift < 64; shift += 7, next++) {
            sum += (size_t)(*next & 0x7F) << shift;
            more = *next & 0x80;
        }
        sum += FRAME_ALIGNMENT_BYTES;
    }
    return sum;
}

static size_t measure_stack(const object_file *file) {
    size_t sum = 0;
    for (const elf_section *each = file->sections; each < file->sections + file->section_count;
         each++)
        if (strcmp(file->section_names + each->name, ".stack_sizes") == 0)
            sum += sum_frames(file->bytes + each->at, file->bytes + each->at + each->size);
    return sum;
}

ps_status ps_image_load(ps_image *image, ps_bytes bytes, ps_resolver *resolve, ps_error *err) {
    const object_file file = parse(bytes);
    int64_t nbytes = ps_round_up(offset_of(&file, file.section_count), (int64_t)ps_page_bytes());
    *image = (ps_image){.nbytes = (size_t)nbytes, .stack_bytes = measure_stack(&file)};
    if (!image->stack_bytes)
        return ps_error_set(err, PS_DEVICE_ERROR, "the compiler did not give the sizes of frames");
    if (!(image->start = ps_map_pages(image->nbytes)))
        return ps_error_no_host_memory(err);
    PS_TRY(copy_sections(&file, image->start, err));
    PS_TRY(write_stubs(&file, image->start, resolve, err));
    for (int i = 0; i < file.section_count; i++)
        if (file.sections[i].type == SHT_RELA)
            PS_TRY(relocate(&file, image->start, &file.sections[i], err));
    if (ps_make_executable(image->start, image->nbytes))
        return PS_OK;
    return ps_error_set(err, PS_DEVICE_ERROR, "the system does not let this process run new code");
}

void ps_image_unload(ps_image *image) {
    ps_unmap_pages(image->start, image->nbytes);
    image->start = NULL;
}

static const elf_symbol *find_symbol(const object_file *file, const char *name) {
    for (size_t i = 0; i < file->symbol_count; i++)
        if (strcmp(file->symbol_names + file->symbols[i].name, name) == 0)
            return &file->symbols[i];
    return NULL;
}

bool ps_object_file_find(ps_bytes bytes, const char *name, size_t *offset) {
    const object_file file = parse(bytes);
    const elf_symbol *symbol = find_symbol(&file, name);
    if (!symbol || symbol->section == SHN_UNDEF || symbol->section >= file.section_count)
        return false;
    *offset = (size_t)offset_of(&file, symbol->section) + symbol->value;
    return true;
}
