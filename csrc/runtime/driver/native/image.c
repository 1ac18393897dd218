// The part of ELF that clang writes for position-independent code. Each copy of the code starts
// with a stub for every symbol.
#include "runtime/driver/native/image.h"

#include <string.h>

#include "base/integers.h"
#include "base/pages.h"
#include "base/relocations.h"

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

static bool is_data(const object_file *file, int section) {
    return file->sections[section].flags & SHF_WRITE;
}

// Where a section starts among the code, or among the data. Past the last, it is their size.
static size_t offset_of(const object_file *file, int section, bool among_data) {
    size_t offset = among_data ? 0 : file->symbol_count * sizeof(ps_stub);
    for (int i = 0; i <= section && i < file->section_count; i++)
        if (file->sections[i].flags & SHF_ALLOC && is_data(file, i) == among_data)
            offset = ps_round_up(offset, file->sections[i].alignment) +
                     (i < section ? file->sections[i].size : 0);
    return offset;
}

typedef struct {
    const object_file *file;
    char *code, *data;
} copy;

// NULL for one that is not loaded.
static char *address_of(const copy *self, int section) {
    if (section >= self->file->section_count || !(self->file->sections[section].flags & SHF_ALLOC))
        return NULL;
    bool among_data = is_data(self->file, section);
    return (among_data ? self->data : self->code) + offset_of(self->file, section, among_data);
}

static ps_stub *stub_of(const copy *self, size_t symbol) {
    return (ps_stub *)self->code + symbol;
}

static ps_status write_stubs(const copy *self, ps_resolver *resolve, ps_error *err) {
    for (size_t i = 1; i < self->file->symbol_count; i++) {
        const elf_symbol *symbol = &self->file->symbols[i];
        const char *name = self->file->symbol_names + symbol->name;
        char *address =
            symbol->section == SHN_UNDEF ? resolve(name) : address_of(self, symbol->section);
        if (!address && symbol->section == SHN_UNDEF)
            return ps_error_set(err, PS_DEVICE_ERROR, "the system has no function %.200s", name);
        ps_write_stub(stub_of(self, i), address ? address + symbol->value : NULL);
    }
    return PS_OK;
}

static bool relocate(const copy *self, char *place, const elf_relocation *relocation) {
    const ps_stub *stub = stub_of(self, relocation->symbol);
    bool is_hosts = self->file->symbols[relocation->symbol].section == SHN_UNDEF;
    return stub->address &&
           ps_relocate(place, relocation->type, stub, is_hosts, relocation->addend);
}

static ps_status relocate_section(const copy *self, const elf_section *list, ps_error *err) {
    const elf_relocation *items = (const elf_relocation *)(self->file->bytes + list->at);
    char *section = address_of(self, (int)list->info);
    for (size_t i = 0; section && i < list->size / sizeof *items; i++)
        if (!relocate(self, section + items[i].at, &items[i]))
            return ps_error_set(err, PS_DEVICE_ERROR, "a relocation of type %u cannot be applied",
                                items[i].type);
    return PS_OK;
}

static ps_status write_copy(const copy *self, ps_resolver *resolve, ps_error *err) {
    const object_file *file = self->file;
    for (int i = 0; i < file->section_count; i++) {
        char *start = address_of(self, i);
        if (start && file->sections[i].type != SHT_NOBITS)
            memcpy(start, file->bytes + file->sections[i].at, file->sections[i].size);
    }
    PS_TRY(write_stubs(self, resolve, err));
    for (int i = 0; i < file->section_count; i++)
        if (file->sections[i].type == SHT_RELA)
            PS_TRY(relocate_section(self, &file->sections[i], err));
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

ps_status ps_image_load(ps_image *image, ps_bytes bytes, int copies, ps_resolver *resolve,
                        ps_error *err) {
    const object_file file = parse(bytes);
    *image = (ps_image){
        .code_stride = ps_round_up(offset_of(&file, file.section_count, false), ps_page_bytes()),
        .data_stride = ps_round_up(offset_of(&file, file.section_count, true), ps_page_bytes()),
        .stack_bytes = measure_stack(&file)};
    image->copies = image->data_stride ? copies : 1;
    image->nbytes = (image->code_stride + image->data_stride) * (size_t)image->copies;
    if (!image->stack_bytes)
        return ps_error_set(err, PS_DEVICE_ERROR, "the compiler did not give the sizes of frames");
    if (!(image->start = ps_map_pages(image->nbytes)))
        return ps_error_no_host_memory(err);
    size_t code_bytes = image->code_stride * (size_t)image->copies;
    for (size_t i = 0; i < (size_t)image->copies; i++) {
        copy each = {&file, image->start + i * image->code_stride,
                     image->start + code_bytes + i * image->data_stride};
        PS_TRY(write_copy(&each, resolve, err));
    }
    if (ps_make_executable(image->start, code_bytes))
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

bool ps_object_file_uses(ps_bytes bytes, const char *name) {
    const object_file file = parse(bytes);
    return find_symbol(&file, name) != NULL;
}

bool ps_object_file_find(ps_bytes bytes, const char *name, size_t *offset) {
    const object_file file = parse(bytes);
    const elf_symbol *symbol = find_symbol(&file, name);
    if (!symbol || symbol->section == SHN_UNDEF || symbol->section >= file.section_count)
        return false;
    *offset = offset_of(&file, symbol->section, false) + symbol->value;
    return true;
}
