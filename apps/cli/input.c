// Reads text files and pipes, and converts their encodings.
#include "input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include <utf8proc.h>

const char *cli_input_name(const char *path) {
    return strcmp(path, "-") == 0 ? "standard input" : path;
}

static bool is_ready(int descriptor, int milliseconds) {
    struct pollfd wanted = {.fd = descriptor, .events = POLLIN};
    return poll(&wanted, 1, milliseconds) > 0;
}

bool cli_input_is_ready(int milliseconds) {
    return is_ready(STDIN_FILENO, milliseconds);
}

static bool read_all(int descriptor, const char *name, cli_text *bytes, quern_error *error) {
    char block[65536];
    while (true) {
        ssize_t count = read(descriptor, block, sizeof block);
        if (count < 0 && (errno == EINTR || errno == EAGAIN)) {
            is_ready(descriptor, -1); // the parent may have left the pipe in non-blocking mode
            continue;
        }
        if (count < 0) {
            return app_fail(error, QUERN_ERROR_IO, "cannot read %s: %s", name, strerror(errno));
        }
        if (bytes->size + (size_t)count > CLI_INPUT_LIMIT) {
            return app_fail(error, QUERN_ERROR_LIMIT, "%s holds more than the limit of %s of text", name,
                            cli_byte_size(CLI_INPUT_LIMIT).text);
        }
        if (!cli_text_append(bytes, block, (size_t)count, error)) {
            return false;
        }
        if (count == 0) {
            return true;
        }
    }
}

static bool check_utf8(const char *name, const char *text, size_t size, quern_error *error) {
    size_t line = 1;
    for (size_t at = 0; at < size;) {
        int32_t character = 0;
        size_t length = cli_read_character(text + at, size - at, &character);
        if (character < 0) {
            return app_fail(error, QUERN_ERROR_FORMAT,
                            "%s is not UTF-8 text: line %zu has the byte %02X out of place.\n"
                            "Convert it to UTF-8, for example with `iconv -f WINDOWS-1252 -t UTF-8`.",
                            name, line, (unsigned char)text[at]);
        }
        line += character == '\n';
        at += length;
    }
    return true;
}

static int32_t read_unit(const uint8_t *bytes, bool is_big_endian) {
    return is_big_endian ? bytes[0] << 8 | bytes[1] : bytes[1] << 8 | bytes[0];
}

// `bytes` starts with the byte order mark.
static bool append_utf16(const char *name, const uint8_t *bytes, size_t size, cli_text *text, quern_error *error) {
    bool is_big_endian = bytes[0] == 0xFE;
    bool ok = cli_text_append(text, "", 0, error);
    for (size_t at = 2; ok && at < size; at += 2) {
        int32_t character = size - at >= 2 ? read_unit(bytes + at, is_big_endian) : -1;
        int32_t next = size - at >= 4 ? read_unit(bytes + at + 2, is_big_endian) : 0;
        if (character >= 0xD800 && character < 0xDC00 && next >= 0xDC00 && next < 0xE000) {
            character = 0x10000 + ((character - 0xD800) << 10) + (next - 0xDC00);
            at += 2;
        }
        if (character == 0 || !utf8proc_codepoint_valid(character)) {
            return app_fail(error, QUERN_ERROR_FORMAT,
                            "%s starts as UTF-16 text, but has no valid character at byte %zu.\nSave it as UTF-8.",
                            name, at);
        }
        utf8proc_uint8_t encoded[4];
        ok = cli_text_append(text, encoded, (size_t)utf8proc_encode_char(character, encoded), error);
    }
    return ok;
}

static bool starts_with(const cli_text *bytes, const char *mark) {
    return bytes->size >= strlen(mark) && memcmp(bytes->data, mark, strlen(mark)) == 0;
}

// Text may hold a stray NUL. A tenth of its bytes means UTF-16 without a mark, or no text at all.
static bool is_full_of_nuls(const cli_text *bytes) {
    size_t count = 0;
    for (size_t i = 0; i < bytes->size; i++) {
        count += bytes->data[i] == '\0';
    }
    return count > 1 && count > bytes->size / 10;
}

static bool append_decoded(const char *name, const cli_text *bytes, cli_text *text, quern_error *error) {
    if (starts_with(bytes, "\xFF\xFE") || starts_with(bytes, "\xFE\xFF")) {
        return append_utf16(name, (const uint8_t *)bytes->data, bytes->size, text, error);
    }
    if (is_full_of_nuls(bytes)) {
        return app_fail(error, QUERN_ERROR_FORMAT,
                        "%s is full of NUL bytes: it is not text, or is UTF-16 with no byte order mark.\n"
                        "Save it as UTF-8.",
                        name);
    }
    size_t mark = starts_with(bytes, "\xEF\xBB\xBF") ? 3 : 0;
    return check_utf8(name, bytes->data, bytes->size, error) &&
           cli_text_append(text, bytes->data + mark, bytes->size - mark, error);
}

bool cli_read_text(const char *path, cli_text *text, quern_error *error) {
    bool is_standard = strcmp(path, "-") == 0;
    int descriptor = is_standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return app_fail(error, QUERN_ERROR_IO, "cannot read %s: %s", path, strerror(errno));
    }

    const char *name = cli_input_name(path);
    cli_text bytes = {0};
    bool ok = read_all(descriptor, name, &bytes, error) && append_decoded(name, &bytes, text, error);

    cli_text_release(&bytes);
    if (!is_standard) {
        close(descriptor);
    }
    return ok;
}

static bool check_no_nul(const char *name, const cli_text *text, quern_error *error) {
    return strlen(text->data) == text->size ||
           app_fail(error, QUERN_ERROR_FORMAT, "%s holds a NUL byte, which is not text. Remove it.", name);
}

bool cli_read_string(const char *path, cli_text *text, quern_error *error) {
    return cli_read_text(path, text, error) && check_no_nul(cli_input_name(path), text, error);
}

bool cli_read_argument(const char *flag, const char *value, bool escape, cli_text *text, quern_error *error) {
    return (escape ? cli_text_append_unescaped(text, value, error) : cli_text_append_string(text, value, error)) &&
           check_utf8(flag, text->data, text->size, error) && check_no_nul(flag, text, error);
}
