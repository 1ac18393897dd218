#define _POSIX_C_SOURCE 200809L
#define _DARWIN_C_SOURCE
#include "runtime/device/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/wait.h"

#ifdef __APPLE__
#define CACHES_IN_HOME "Library/Caches"
#define st_mtim st_mtimespec
#else
#define CACHES_IN_HOME ".cache"
#endif

// An entry's name is the hash of its key and this. A draft's has more after that.
#define SUFFIX ".program"
#define DRAFT_SUFFIX SUFFIX ".draft-"

enum {
    DEFAULT_BYTES = 256 << 20,
    HASH_DIGITS = 16,
    NAME_BYTES = 80,
    PATH_BYTES = PS_CACHE_FOLDER_BYTES + NAME_BYTES,
    ABANDONED_SECONDS = 600 // No writer takes so long over a draft.
};

// A file is this, the key, and the binary.
typedef struct {
    char format[16];
    uint64_t key_bytes, binary_bytes;
    uint64_t checksum; // Of the binary. The rest is compared with what it should be.
} header;

uint64_t ps_hash_bytes(uint64_t hash, const void *data, size_t size) {
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)data)[i]) * UINT64_C(0x100000001B3);
    return hash;
}

// An absolute one, since the process may have moved by the time that an entry is written.
static int name_folder(char *folder, size_t room) {
    const char *chosen = ps_setting("PYSTREAM_CACHE_DIR"), *caches = ps_setting("XDG_CACHE_HOME");
    const char *home = ps_setting("HOME");
    char here[PS_CACHE_FOLDER_BYTES];
    if (chosen && chosen[0] == '/')
        return snprintf(folder, room, "%s", chosen);
    if (chosen && strncmp(chosen, "~/", 2) == 0)
        return home ? snprintf(folder, room, "%s%s", home, chosen + 1) : -1;
    if (chosen)
        return getcwd(here, sizeof here) ? snprintf(folder, room, "%s/%s", here, chosen) : -1;
    if (caches && caches[0] == '/')
        return snprintf(folder, room, "%s/pystream", caches);
    return home ? snprintf(folder, room, "%s/" CACHES_IN_HOME "/pystream", home) : -1;
}

ps_status ps_cache_configure(ps_cache_slot *slot, ps_error *err) {
    slot->most_bytes = DEFAULT_BYTES;
    PS_TRY(ps_size_setting("PYSTREAM_CACHE_SIZE", &slot->most_bytes, err));
    int length = name_folder(slot->folder, sizeof slot->folder);
    if (length < 0 || length >= PS_CACHE_FOLDER_BYTES || slot->most_bytes == 0)
        slot->folder[0] = '\0';
    return PS_OK;
}

static void name_entry(const ps_cache_slot *slot, const char *suffix, char path[PATH_BYTES]) {
    snprintf(path, PATH_BYTES, "%s/%016" PRIx64 "%s", slot->folder,
             ps_hash_bytes(PS_HASH_START, slot->key, strlen(slot->key)), suffix);
}

static header header_of(const ps_cache_slot *slot, ps_bytes binary) {
    return (header){"pystream cache 1", strlen(slot->key), binary.size,
                    ps_hash_bytes(PS_HASH_START, binary.data, binary.size)};
}

// Binaries are code, so another user's are not trusted.
static ps_bytes read_own_file(int file, int64_t most_bytes) {
    struct stat about;
    if (fstat(file, &about) != 0 || !S_ISREG(about.st_mode) || about.st_uid != geteuid() ||
        about.st_size == 0 || about.st_size > most_bytes)
        return (ps_bytes){0};
    ps_bytes content = {malloc((size_t)about.st_size), 0};
    for (ssize_t count = 1; content.data && count > 0;
         content.size += count > 0 ? (size_t)count : 0)
        count = read(file, content.data + content.size, (size_t)about.st_size - content.size);
    return content;
}

// On success, leaves only the binary in *content.
static bool unpack(const ps_cache_slot *slot, ps_bytes *content) {
    size_t key_bytes = strlen(slot->key), start = sizeof(header) + key_bytes;
    if (!content->data || content->size <= start)
        return false;
    ps_bytes binary = {content->data + start, content->size - start};
    header expected = header_of(slot, binary);
    if (memcmp(content->data, &expected, sizeof expected) != 0 ||
        memcmp(content->data + sizeof expected, slot->key, key_bytes) != 0)
        return false;
    memmove(content->data, binary.data, binary.size);
    content->size = binary.size;
    return true;
}

ps_bytes ps_cache_load(const ps_cache_slot *slot) {
    char path[PATH_BYTES];
    name_entry(slot, SUFFIX, path);
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // A pipe would make it wait.
    if (file < 0)
        return (ps_bytes){0};
    ps_bytes content = read_own_file(file, slot->most_bytes);
    if (unpack(slot, &content)) {
        futimens(file, NULL); // Its time is that of its latest use.
    } else {
        free(content.data);
        content = (ps_bytes){0};
    }
    close(file);
    return content;
}

void ps_cache_remove(const ps_cache_slot *slot) {
    char path[PATH_BYTES];
    name_entry(slot, SUFFIX, path);
    unlink(path);
}

bool ps_cache_prepare(const ps_cache_slot *slot) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s/", slot->folder);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU);
        *slash = '/';
    }
    return access(path, W_OK | X_OK) == 0;
}

typedef struct {
    char name[NAME_BYTES];
    int64_t nbytes;
    struct timespec used;
} listed_entry;

typedef struct {
    listed_entry *entries;
    size_t count, capacity;
    int64_t nbytes;
} listing;

static void add_to_listing(listing *all, const char *name, const struct stat *about) {
    if (all->count == all->capacity) {
        size_t capacity = 2 * all->capacity + 64;
        listed_entry *larger = realloc(all->entries, capacity * sizeof *larger);
        if (!larger)
            return;
        all->entries = larger;
        all->capacity = capacity;
    }
    listed_entry *entry = &all->entries[all->count++];
    *entry = (listed_entry){.nbytes = about->st_size, .used = about->st_mtim};
    memcpy(entry->name, name, strlen(name)); // As long as any entry's.
    all->nbytes += about->st_size;
}

// The folder may be one that the user keeps other files in. Those are left alone.
static void examine_file(DIR *folder, const char *name, listing *all) {
    struct stat about;
    if (strspn(name, "0123456789abcdef") != HASH_DIGITS ||
        fstatat(dirfd(folder), name, &about, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(about.st_mode))
        return;
    const char *suffix = name + HASH_DIGITS;
    if (strcmp(suffix, SUFFIX) == 0)
        add_to_listing(all, name, &about);
    else if (strncmp(suffix, DRAFT_SUFFIX, strlen(DRAFT_SUFFIX)) == 0 &&
             time(NULL) - about.st_mtim.tv_sec > ABANDONED_SECONDS)
        unlinkat(dirfd(folder), name, 0);
}

static int compare_use(const void *first, const void *second) {
    struct timespec a = ((const listed_entry *)first)->used,
                    b = ((const listed_entry *)second)->used;
    if (a.tv_sec != b.tv_sec)
        return a.tv_sec < b.tv_sec ? -1 : 1;
    return (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

static void trim(const ps_cache_slot *slot) {
    DIR *folder = opendir(slot->folder);
    if (!folder)
        return;
    listing all = {0};
    for (const struct dirent *file; (file = readdir(folder));)
        examine_file(folder, file->d_name, &all);
    if (all.entries && all.nbytes > slot->most_bytes)
        qsort(all.entries, all.count, sizeof *all.entries, compare_use);
    for (size_t i = 0; i < all.count && all.nbytes > slot->most_bytes; i++)
        if (unlinkat(dirfd(folder), all.entries[i].name, 0) == 0 || errno == ENOENT)
            all.nbytes -= all.entries[i].nbytes;
    free(all.entries);
    closedir(folder);
}

static bool write_all(int file, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = write(file, (const char *)data + done, size - done);
        if (count <= 0)
            return false;
        done += (size_t)count;
    }
    return true;
}

// There is no fsync: what a crash of the machine leaves behind fails its checksum.
static void write_entry(const ps_cache_slot *slot, ps_bytes binary) {
    char path[PATH_BYTES], draft[PATH_BYTES], suffix[NAME_BYTES - HASH_DIGITS - 2];
    snprintf(suffix, sizeof suffix, DRAFT_SUFFIX "%d-%" PRId64, (int)getpid(), ps_now_ns());
    name_entry(slot, suffix, draft);
    name_entry(slot, SUFFIX, path);
    int file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0)
        return;
    header head = header_of(slot, binary);
    bool is_whole = write_all(file, &head, sizeof head) &&
                    write_all(file, slot->key, head.key_bytes) &&
                    write_all(file, binary.data, binary.size);
    if (close(file) != 0 || !is_whole || rename(draft, path) != 0)
        unlink(draft);
}

void ps_cache_store(const ps_cache_slot *slot, ps_bytes binary) {
    if (sizeof(header) + strlen(slot->key) + binary.size <= (uint64_t)slot->most_bytes)
        write_entry(slot, binary);
    trim(slot);
}
