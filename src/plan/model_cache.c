// Using an entry of the model cache, and writing one.
#include "plan/model_cache.h"

#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"

enum {
    CHECKED_BYTES = 128 * QN_CACHE_BLOCK_BYTES // between two reports of progress
};

typedef struct cache_entry {
    const qn_cache_load *load;
    char *path;
    qn_cache_key key;
    qn_pool *pool;
} cache_entry;

static void tell(const cache_entry *entry, quern_log_level level, const char *what, const char *sequel) {
    const qn_model_cache *cache = entry->load->cache;
    if (cache->on_log) {
        char message[2048];
        qn_print(message, sizeof message, "the model cache's %s %s%s", entry->path, what, sequel);
        cache->on_log(cache->user_data, level, message);
    }
}

// For an error about the cache's folder or files, as opposed to the model's.
static bool fail_to_keep(quern_error *error) {
    if (error && error->status == QUERN_ERROR_IO) {
        quern_error cause = *error;
        qn_error_set(error, QUERN_ERROR_IO,
                     "%s.\nThe model cache needs a folder that can be written to, with room for the model's weights.",
                     cause.message);
    }
    return false;
}

// ---- Reading --------------------------------------------------------------------------------------------------------

// Leaves `*fault` NULL if the entry is now mapped and sound. Even the header is read through the mapping: after a plain
// read, Linux reads the rest of the file ahead in small pages.
static bool map_and_check(const cache_entry *entry, const qn_file *file, const char **fault, quern_error *error) {
    uint8_t *weights = entry->load->weights->host;
    if (!qn_file_map(file, 0, entry->key.size, weights, true, error)) {
        return false;
    }

    uint64_t expected = 0;
    *fault = qn_cache_entry_check(weights, qn_file_size(file), &entry->key, &expected);
    if (*fault) {
        return true;
    }

    uint64_t checksum = 0;
    for (uint64_t offset = 0; offset < entry->key.size; offset += CHECKED_BYTES) {
        uint64_t size = qn_min(entry->key.size - offset, CHECKED_BYTES);
        if (!qn_cache_entry_sum(entry->pool, weights + offset, offset, size, true, &checksum)) {
            *fault = "is damaged: a part of it cannot be read";
            return true;
        }
        if (!qn_load_meter_report(entry->load->meter, offset + size, error)) {
            return false;
        }
    }
    *fault = checksum == expected ? NULL : "is damaged: its weights fail their checksum";
    return true;
}

static bool try_existing(const cache_entry *entry, bool *is_used, quern_error *error) {
    if (qn_path_kind_of(entry->path) != QN_PATH_FILE) {
        return true;
    }

    const char *fault = "cannot be opened";
    qn_file *file = qn_file_open(entry->path, NULL);
    bool checked = !file || map_and_check(entry, file, &fault, error);
    qn_file_close(file);
    *is_used = checked && !fault;
    if (checked && fault) {
        tell(entry, QUERN_LOG_WARNING, fault, ". Rebuilding it");
        qn_path_discard(entry->path); // first, so that the disk need not hold both
    }
    return checked;
}

// ---- Writing --------------------------------------------------------------------------------------------------------

// Matrices pass through a window of the entry, so that writing takes the memory of the largest, and not of the model.
typedef struct entry_writer {
    const cache_entry *entry;
    qn_new_file *file;
    qn_buffer window;
    uint64_t written; // bytes of the file before the window: whole blocks
    uint64_t filled;  // bytes of the file up to the end of the last matrix in the window
    uint64_t checksum;
} entry_writer;

static uint64_t window_bytes(const qn_cache_load *load) {
    uint64_t largest = 0;
    for (qn_value value = 0; value < load->graph->value_count; value++) {
        const qn_weight_info *weight = qn_cached_matrix(load->graph, load->residents, value);
        largest = qn_max(largest, weight ? load->device->class->weight_bytes(load->device, weight) : 0);
    }
    return qn_saturating_add(largest, QN_CACHE_BLOCK_BYTES + QN_OPERAND_ALIGNMENT);
}

static bool write_blocks(entry_writer *writer, uint64_t size, quern_error *error) {
    uint8_t *window = writer->window.host;
    qn_cache_entry_sum(writer->entry->pool, window, writer->written, size, false, &writer->checksum);
    if (!qn_new_file_write(writer->file, writer->written, window, size, error)) {
        return fail_to_keep(error);
    }
    writer->written += size;
    memmove(window, window + size, writer->filled - writer->written);
    return true;
}

static bool write_matrix(entry_writer *writer, const qn_weight_info *weight, uint64_t offset, quern_error *error) {
    const qn_cache_load *load = writer->entry->load;
    memset((uint8_t *)writer->window.host + (writer->filled - writer->written), 0, offset - writer->filled);
    if (!load->device->class->load_weight(load->device, weight, &writer->window, offset - writer->written, error)) {
        return false;
    }

    writer->filled = offset + load->device->class->weight_bytes(load->device, weight);
    uint64_t size = writer->filled - writer->written;
    size -= writer->filled < writer->entry->key.size ? size % QN_CACHE_BLOCK_BYTES : 0;
    return (size == 0 || write_blocks(writer, size, error)) && qn_load_meter_report(load->meter, writer->filled, error);
}

static bool write_matrices(entry_writer *writer, quern_error *error) {
    const qn_cache_load *load = writer->entry->load;
    bool written = load->device->class->alloc(load->device, window_bytes(load), true, &writer->window, error);
    for (qn_value value = 0; written && value < load->graph->value_count; value++) {
        const qn_weight_info *weight = qn_cached_matrix(load->graph, load->residents, value);
        written = !weight || write_matrix(writer, weight, load->residents->homes[value].offset, error);
    }
    load->device->class->free(load->device, &writer->window);
    return written;
}

// The file is mapped before it gets its name, which another process may take the next moment.
static bool finish(const entry_writer *writer, quern_error *error) {
    const cache_entry *entry = writer->entry;
    qn_file *file = qn_new_file_open_for_reading(writer->file, error);
    bool finished = file && qn_cache_entry_write_header(writer->file, &entry->key, writer->checksum, error) &&
                    qn_file_map(file, 0, entry->key.size, entry->load->weights->host, true, error) &&
                    qn_new_file_commit(writer->file, entry->key.size, error);
    qn_file_close(file);
    return finished || fail_to_keep(error);
}

static bool write_entry(const cache_entry *entry, quern_error *error) {
    entry_writer writer = {.entry = entry};
    writer.file = qn_new_file_create(entry->path, error);
    bool started = (writer.file && qn_new_file_reserve(writer.file, entry->key.size, error)) || fail_to_keep(error);
    bool written = started && write_matrices(&writer, error) && finish(&writer, error);
    qn_new_file_close(writer.file);
    return written;
}

// ---- Either ---------------------------------------------------------------------------------------------------------

static bool use_or_write(const cache_entry *entry, bool *written, quern_error *error) {
    const char *folder = entry->load->cache->folder;
    if (!qn_folder_make(folder, error)) {
        return fail_to_keep(error);
    }
    qn_new_file_sweep(folder);

    bool is_used = false;
    if (!try_existing(entry, &is_used, error) || (!is_used && !write_entry(entry, error))) {
        return false;
    }
    *written = !is_used;
    tell(entry, QUERN_LOG_INFO, is_used ? "is used: " : "is written: ", qn_byte_size(entry->key.size).text);
    return true;
}

bool qn_model_cache_load(const qn_cache_load *load, bool *written, quern_error *error) {
    qn_device_limits device;
    qn_device_read_limits(load->device, &device);
    if (!device.is_host || !*device.layout) {
        return qn_fail(error, QUERN_ERROR_UNSUPPORTED, "the model cache cannot hold weights for the device %s",
                       device.name);
    }

    qn_device_limits holder;
    qn_device_read_limits(load->holder, &holder);
    cache_entry entry = {.load = load, .path = qn_model_cache_path(load->cache, &holder, error)};
    entry.pool = entry.path ? qn_pool_create(device.threads, error) : NULL;
    bool loaded =
        entry.pool && qn_model_cache_key(load, &device, &entry.key, error) && use_or_write(&entry, written, error);
    qn_pool_destroy(entry.pool);
    qn_free(entry.path);
    return loaded;
}
