// What is OpenCL's own: which devices are listed and used, and the programs that are kept on disk.
#include <pthread.h>
#include <string.h>

#include "base/alloc.h"
#include "base/checked.h"
#include "base/file.h"
#include "device/gpu/gpu.h"
#include "device/opencl/loader.h"
#include "gpu_testing.h"
#include "support/splits.h"

// ---- Listing devices, with stand-ins for the drivers ----------------------------------------------------------------

struct _cl_device_id {
    const char *name;
    const char *version;
    uint64_t type;
    uint64_t shares_memory;
};

struct _cl_platform_id {
    struct _cl_device_id devices[3];
};

static struct _cl_platform_id *platforms;
static cl_uint platform_count;

static cl_int list_platforms(cl_uint room, cl_platform_id *ids, cl_uint *count) {
    for (*count = 0; *count < platform_count && *count < room; ++*count) {
        ids[*count] = &platforms[*count];
    }
    return CL_SUCCESS;
}

static cl_int list_devices(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *ids,
                           cl_uint *count) {
    assert_int_equal(type, CL_DEVICE_TYPE_ALL);
    for (*count = 0; *count < qn_min(room, QN_COUNT(platform->devices)) && platform->devices[*count].name; ++*count) {
        ids[*count] = &platform->devices[*count];
    }
    return *count > 0 ? CL_SUCCESS : CL_DEVICE_NOT_FOUND;
}

static cl_int describe_device(cl_device_id device, cl_device_info name, size_t room, void *value, size_t *size) {
    assert_null(size);
    if (name == CL_DEVICE_NAME || name == CL_DEVICE_OPENCL_C_VERSION) {
        qn_print(value, room, "%s", name == CL_DEVICE_NAME ? device->name : device->version);
    } else {
        *(uint64_t *)value = name == CL_DEVICE_TYPE                  ? device->type
                             : name == CL_DEVICE_HOST_UNIFIED_MEMORY ? device->shares_memory
                                                                     : 65536;
    }
    return CL_SUCCESS;
}

// The devices in order, with a star for each that needs no name, or else why there are none.
static const char *listing_of(struct _cl_platform_id *present, cl_uint count) {
    static char text[1024];
    qn_opencl_system system = {
        .cl = {.GetPlatformIDs = list_platforms, .GetDeviceIDs = list_devices, .GetDeviceInfo = describe_device}};
    platforms = present;
    platform_count = count;
    qn_opencl_list_devices(&system);

    size_t length = qn_print(text, sizeof text, "%s", system.device_count > 0 ? "" : system.absence.message);
    for (uint32_t i = 0; i < system.device_count; i++) {
        length += qn_print(text + length, sizeof text - length, "%s%s ", system.devices[i].id->name,
                           qn_opencl_is_automatic(&system, i) ? "*" : "");
    }
    return text;
}

static void only_gpus_like_the_best_are_used_without_a_name(void **state) {
    (void)state;
    static const char recent[] = "OpenCL C 1.2 ";
    static struct _cl_platform_id present[] = {
        {{{"old", "OpenCL C 1.1 ", CL_DEVICE_TYPE_GPU, false}}},
        {{{"cpu", recent, CL_DEVICE_TYPE_CPU, true}, {"emulator", recent, CL_DEVICE_TYPE_ACCELERATOR, false}}},
        {{{"integrated", recent, CL_DEVICE_TYPE_GPU, true}}},
        {{{"beside", recent, CL_DEVICE_TYPE_GPU, true},
          {"first", recent, CL_DEVICE_TYPE_GPU, false},
          {"second", recent, CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_DEFAULT, false}}},
        {{{"first-again", recent, CL_DEVICE_TYPE_GPU, false}}},
    };
    assert_contains(listing_of(present, 0), "no OpenCL driver offers a device");
    assert_string_equal(listing_of(present, 1), "the OpenCL device old lacks OpenCL C 1.2");
    assert_string_equal(listing_of(present, 2), "cpu emulator ");
    assert_string_equal(listing_of(present, 3), "integrated* cpu emulator ");
    assert_string_equal(listing_of(present, 5), "first* second* first-again integrated beside cpu emulator ");
}

// ---- Programs, with the real driver ---------------------------------------------------------------------------------

static qn_opencl_api own; // the driver's functions
static atomic_uint compiled;
static const char *other_source;   // in place of the kernels; may be NULL
static const char *driver_version; // in place of the real one; may be NULL
static size_t most_threads;        // likewise, for a kernel; may be 0

static cl_program create_program(cl_context context, cl_uint count, const char **parts, const size_t *lengths,
                                 cl_int *code) {
    compiled++;
    return own.CreateProgramWithSource(context, other_source ? 1 : count, other_source ? &other_source : parts, lengths,
                                       code);
}

static cl_int read_device(cl_device_id device, cl_device_info name, size_t room, void *value, size_t *size) {
    if (name != CL_DRIVER_VERSION || !driver_version) {
        return own.GetDeviceInfo(device, name, room, value, size);
    }
    qn_print(value, room, "%s", driver_version);
    return CL_SUCCESS;
}

static cl_int read_kernel(cl_kernel kernel, cl_device_id device, cl_kernel_work_group_info name, size_t room,
                          void *value, size_t *size) {
    cl_int code = own.GetKernelWorkGroupInfo(kernel, device, name, room, value, size);
    *(size_t *)value = most_threads ? most_threads : *(size_t *)value;
    return code;
}

static void watch_driver(void) {
    require_gpu("opencl0");
    qn_opencl_api *calls = (qn_opencl_api *)&qn_opencl_load()->cl;
    own = own.Flush ? own : *calls;
    calls->CreateProgramWithSource = create_program;
    calls->GetDeviceInfo = read_device;
    calls->GetKernelWorkGroupInfo = read_kernel;
    other_source = driver_version = NULL;
    most_threads = 0;
}

typedef struct start {
    char folder[TEST_PATH_SIZE];
    logged warnings;
    quern_error error;
    bool has_kernel;
} start;

// As a program that starts, needs one kernel, and ends.
static void *get_kernel(void *context) {
    start *s = context;
    qn_device_options options = {1, .cache_folder = s->folder, .on_log = keep_warning, .user_data = &s->warnings};
    qn_device *device = qn_device_open("opencl0", &options, &s->error);
    s->has_kernel = device && qn_gpu_kernel_of((qn_gpu *)device, QN_VARIANT_rope_angles_ANY_0, &s->error);
    qn_device_close(device);
    return NULL;
}

static bool start_compiles(start *s) {
    unsigned before = compiled;
    get_kernel(s);
    assert_succeeded(s->has_kernel, &s->error);
    return compiled > before;
}

static bool descend(void *context, const char *name, quern_error *error) {
    (void)error;
    char *path = context;
    size_t length = strlen(path);
    qn_print(path + length, TEST_PATH_SIZE - length, "/%s", name);
    return true;
}

// Fails if there is more than one.
static void find_file(const start *s, char path[TEST_PATH_SIZE]) {
    qn_print(path, TEST_PATH_SIZE, "%s", s->folder);
    while (qn_path_kind_of(path) == QN_PATH_FOLDER) {
        char folder[TEST_PATH_SIZE];
        qn_print(folder, sizeof folder, "%s", path);
        assert_true(qn_folder_visit(folder, descend, path, NULL) && strcmp(folder, path) != 0);
    }
    assert_int_equal(qn_path_kind_of(path), QN_PATH_FILE);
}

static void a_kept_program_is_used_only_if_it_is_whole_and_current(void **state) {
    (void)state;
    static start s;
    watch_driver();
    test_scratch_path(s.folder, "kept/programs");
    assert_true(start_compiles(&s));
    assert_false(start_compiles(&s));

    char path[TEST_PATH_SIZE];
    qn_bytes file = {0};
    find_file(&s, path);
    assert_true(qn_file_read_whole(path, 1 << 30, &file, NULL) && file.size > 40);
    assert_memory_equal(file.data, "QUERNOCL\1\0\0\0\0\0\0\0", 16);

    // A later version, a changed byte of the binary, and a cut.
    const size_t places[] = {8, file.size - 1};
    for (size_t i = 0; i < QN_COUNT(places); i++) {
        file.data[places[i]] ^= 3;
        test_write_file(path, file.data, file.size);
        file.data[places[i]] ^= 3;
        assert_true(start_compiles(&s));
    }
    test_write_file(path, file.data, file.size / 2);
    qn_bytes_release(&file);
    assert_true(start_compiles(&s));
    assert_false(start_compiles(&s));

    driver_version = "999";
    assert_true(start_compiles(&s));
    find_file(&s, path);
    assert_string_equal(s.warnings.text, "");
}

static char offered[64]; // the last binary

static cl_program refuse_binary(cl_context context, cl_uint count, const cl_device_id *devices, const size_t *sizes,
                                const unsigned char **binaries, cl_int *statuses, cl_int *code) {
    (void)context, (void)count, (void)devices, (void)statuses, (void)code;
    qn_print(offered, sizeof offered, "%.*s", (int)sizes[0], (const char *)binaries[0]);
    return NULL;
}

// The key follows the kernels' source and the driver, so the sample is given that of a fresh file.
static void a_stored_sample_reaches_the_driver_and_is_replaced_if_refused(void **state) {
    (void)state;
    static start s;
    watch_driver();
    test_scratch_path(s.folder, "sample");
    assert_true(start_compiles(&s));

    char path[TEST_PATH_SIZE];
    qn_bytes fresh = {0};
    qn_bytes sample = {0};
    find_file(&s, path);
    assert_true(qn_file_read_whole(path, 1 << 30, &fresh, NULL));
    assert_true(qn_file_read_whole(QN_TEST_FIXTURES "/stored/opencl-program-1", 1024, &sample, NULL));
    memcpy(sample.data + 16, fresh.data + 16, 8);
    test_write_file(path, sample.data, sample.size);
    qn_bytes_release(&fresh);
    qn_bytes_release(&sample);

    qn_opencl_api *calls = (qn_opencl_api *)&qn_opencl_load()->cl;
    calls->CreateProgramWithBinary = refuse_binary;
    bool has_compiled = start_compiles(&s);
    calls->CreateProgramWithBinary = own.CreateProgramWithBinary;
    assert_string_equal(offered, "in place of a driver's binary");
    assert_true(has_compiled && !start_compiles(&s));
}

static void two_writers_leave_one_whole_program(void **state) {
    (void)state;
    static start starts[2];
    pthread_t threads[2];
    watch_driver();
    for (size_t i = 0; i < 2; i++) {
        test_scratch_path(starts[i].folder, "contested");
        assert_int_equal(pthread_create(&threads[i], NULL, get_kernel, &starts[i]), 0);
    }
    for (size_t i = 0; i < 2; i++) {
        assert_int_equal(pthread_join(threads[i], NULL), 0);
        assert_succeeded(starts[i].has_kernel, &starts[i].error);
        assert_string_equal(starts[i].warnings.text, "");
    }

    char path[TEST_PATH_SIZE];
    find_file(starts, path);
    assert_false(start_compiles(starts));
}

static void a_folder_that_cannot_be_written_gets_a_warning(void **state) {
    (void)state;
    static start s;
    watch_driver();
    test_scratch_path(s.folder, "a-file");
    test_write_file(s.folder, "", 0);
    assert_true(start_compiles(&s));
    assert_contains(s.warnings.text, "compiled GPU programs are not kept");
}

static void a_kernel_that_the_driver_cannot_give_is_an_error(void **state) {
    (void)state;
    static start s;
    watch_driver();
    test_scratch_path(s.folder, "refused");
    other_source = "#error out of registers\n";
    get_kernel(&s);
    assert_refused(s.has_kernel, &s.error, "its driver cannot compile qn_rope_angles_ANY_0");
    assert_contains(s.error.message, "out of registers");
    assert_int_equal(s.error.status, QUERN_ERROR_DEVICE); // `quern ops` would pass over QUERN_ERROR_UNSUPPORTED

    other_source = NULL;
    most_threads = 32;
    get_kernel(&s);
    assert_refused(s.has_kernel, &s.error, "needs groups of 64 threads, but its driver gives it at most 32");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_gpus_like_the_best_are_used_without_a_name),
        cmocka_unit_test(a_kept_program_is_used_only_if_it_is_whole_and_current),
        cmocka_unit_test(a_stored_sample_reaches_the_driver_and_is_replaced_if_refused),
        cmocka_unit_test(two_writers_leave_one_whole_program),
        cmocka_unit_test(a_folder_that_cannot_be_written_gets_a_warning),
        cmocka_unit_test(a_kernel_that_the_driver_cannot_give_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
