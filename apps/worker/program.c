// Finding the program's own files, wherever it was installed or moved to.
#include "program.h"

#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/file.h"
#include "base/print.h"

static const char *own_path;

// FastRPC looks for the DSP's code in the folders of this variable.
static void offer_dsp_code(void) {
    char path[PATH_MAX];
    if (program_find_module("libquern_skel.so", path)) {
        path[qn_path_name(path) - path] = '\0';
        setenv("ADSP_LIBRARY_PATH", path, 0);
    }
}

void program_locate(const char *name) {
    static char resolved[PATH_MAX];
    own_path = realpath("/proc/self/exe", resolved) ? resolved : name;
    offer_dsp_code();
}

const char *program_path(void) {
    return own_path;
}

bool program_find_module(const char *name, char path[PATH_MAX]) {
    static const char *const places[] = {".", QUERN_MODULES_FROM_PROGRAM};
    int folder_size = (int)(qn_path_name(own_path) - own_path); // with its slash
    for (size_t i = 0; i < QN_COUNT(places); i++) {
        qn_print(path, PATH_MAX, "%.*s%s/%s", folder_size, own_path, places[i], name);
        if (qn_path_kind_of(path) == QN_PATH_FILE) {
            return true;
        }
    }
    return false;
}
