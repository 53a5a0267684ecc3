/* Asks the DSP or the OpenCL driver what it is, and prints one line of JSON.
 *
 *     probe dsp | probe opencl
 *
 * Each question is a run of its own, so a driver that crashes costs only its own answer.
 * It includes no headers and opens both libraries at run time, so ./build needs no NDK or SDK.
 */

typedef __UINT32_TYPE__ u32;
typedef __UINT64_TYPE__ u64;
typedef __SIZE_TYPE__ size_t;

void *dlopen(const char *name, int flags);
void *dlsym(void *library, const char *name);
char *dlerror(void);
int strcmp(const char *a, const char *b);
long write(int file, const void *data, size_t size);
_Noreturn void _exit(int status);

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Output is held until the end, so that what a driver prints cannot land in the middle of it. */
static char output[1 << 18];
static size_t length;

static void put_char(char c) {
    if (length < sizeof output) output[length++] = c;
}

static void put(const char *text) {
    while (*text) put_char(*text++);
}

static void put_number(u64 number) {
    if (number >= 10) put_number(number / 10);
    put_char('0' + number % 10);
}

static void put_string(const char *text) {
    put_char('"');
    for (; *text; text++) {
        if (*text == '"' || *text == '\\') put_char('\\');
        put_char(*text >= ' ' && *text <= '~' ? *text : ' ');
    }
    put_char('"');
}

static void put_key(const char *key) {
    if (output[length - 1] != '{') put_char(',');
    put_string(key);
    put_char(':');
}

static void begin_item(void) {
    if (output[length - 1] != '[') put_char(',');
}

/* _exit skips the drivers' exit handlers, which are a common place to crash or hang. */
static _Noreturn void finish(void) {
    put("}\n");
    for (size_t sent = 0; sent < length;) {
        long count = write(1, output + sent, length - sent);
        if (count <= 0) _exit(1);
        sent += count;
    }
    _exit(0);
}

static _Noreturn void fail(const char *message) {
    put_key("error");
    put_string(message);
    finish();
}

/* The plain name is tried again last: its error says more than "no such file" of a fallback does. */
static void *load(const char *name, const char *versioned, const char *vendor_path) {
    enum { RTLD_NOW = 2 };
    const char *names[] = {name, versioned, vendor_path, name};
    for (size_t i = 0; i < COUNT(names); i++) {
        void *library = dlopen(names[i], RTLD_NOW);
        if (library) return library;
    }
    const char *error = dlerror();
    fail(error ? error : name);
}

static void *find(void *library, const char *name) {
    void *function = dlsym(library, name);
    if (function) return function;
    const char *error = dlerror();
    fail(error ? error : name);
}

/* Numbers and layout are from qualcomm/fastrpc, inc/remote.h.
 * Only domain 3 is asked. Domain 4 is the second NPU on new FastRPC, but the audio DSP on that of most phones. */
static void probe_dsp(void) {
    enum { GET_DSP_INFO = 2, CDSP = 3 };
    static const struct { const char *name; u32 id; } attributes[] = {
        {"unsigned_pd", 1}, {"vtcm_page", 4}, {"vtcm_count", 5}, {"arch", 6},
    };
    void *library = load("libcdsprpc.so", "libcdsprpc.so.1", "/vendor/lib64/libcdsprpc.so");
    int (*control)(u32, void *, u32) = find(library, "remote_handle_control");

    for (size_t i = 0; i < COUNT(attributes); i++) {
        struct { u32 domain, attribute, value; } query = {CDSP, attributes[i].id, 0};
        if (control(GET_DSP_INFO, &query, sizeof query)) continue;
        put_key(attributes[i].name);
        put_number(query.value);
    }
}

/* Numbers are from Khronos' CL/cl.h. */
enum {
    CL_PLATFORM_NAME = 0x0902,
    CL_DEVICE_TYPE = 0x1000,
    CL_DEVICE_MAX_MEM_ALLOC_SIZE = 0x1010,
    CL_DEVICE_NAME = 0x102B,
    CL_DRIVER_VERSION = 0x102D,
    CL_DEVICE_VERSION = 0x102F,
    CL_DEVICE_EXTENSIONS = 0x1030,
    CL_DEVICE_OPENCL_C_VERSION = 0x103D,
    CL_DEVICE_OPENCL_C_ALL_VERSIONS = 0x1066,
};
#define CL_DEVICE_TYPE_ALL 0xFFFFFFFF

typedef int get_info(void *object, u32 what, size_t size, void *value, size_t *size_returned);

static void put_text_info(const char *key, get_info *get, void *object, u32 what) {
    static char text[1 << 14];
    text[0] = 0;
    if (get(object, what, sizeof text - 1, text, 0)) return;
    put_key(key);
    put_string(text);
}

static void put_number_info(const char *key, get_info *get, void *object, u32 what) {
    u64 number = 0;
    if (get(object, what, sizeof number, &number, 0)) return;
    put_key(key);
    put_number(number);
}

static void put_c_versions(get_info *get, void *device) {
    static struct { u32 version; char name[64]; } versions[16];
    size_t size = 0;
    if (get(device, CL_DEVICE_OPENCL_C_ALL_VERSIONS, sizeof versions, versions, &size)) return;
    put_key("c_versions");
    put("[");
    for (size_t i = 0; i < size / sizeof *versions && i < COUNT(versions); i++) {
        begin_item();
        put_number(versions[i].version);
    }
    put("]");
}

static void probe_opencl(void) {
    void *library = load("libOpenCL.so", "libOpenCL.so.1", "/vendor/lib64/libOpenCL.so");
    int (*get_platforms)(u32, void **, u32 *) = find(library, "clGetPlatformIDs");
    int (*get_devices)(void *, u64, u32, void **, u32 *) = find(library, "clGetDeviceIDs");
    get_info *platform_info = find(library, "clGetPlatformInfo");
    get_info *device_info = find(library, "clGetDeviceInfo");

    void *platforms[8], *devices[8];
    u32 platform_count = 0, device_count = 0;
    if (get_platforms(COUNT(platforms), platforms, &platform_count) || !platform_count)
        fail("OpenCL has no platform");

    put_key("devices");
    put("[");
    for (u32 p = 0; p < platform_count && p < COUNT(platforms); p++) {
        if (get_devices(platforms[p], CL_DEVICE_TYPE_ALL, COUNT(devices), devices, &device_count)) continue;
        for (u32 d = 0; d < device_count && d < COUNT(devices); d++) {
            begin_item();
            put("{");
            put_text_info("platform", platform_info, platforms[p], CL_PLATFORM_NAME);
            put_text_info("name", device_info, devices[d], CL_DEVICE_NAME);
            put_text_info("version", device_info, devices[d], CL_DEVICE_VERSION);
            put_text_info("driver", device_info, devices[d], CL_DRIVER_VERSION);
            put_text_info("c_version", device_info, devices[d], CL_DEVICE_OPENCL_C_VERSION);
            put_c_versions(device_info, devices[d]);
            put_number_info("type", device_info, devices[d], CL_DEVICE_TYPE);
            put_number_info("max_allocation", device_info, devices[d], CL_DEVICE_MAX_MEM_ALLOC_SIZE);
            put_text_info("extensions", device_info, devices[d], CL_DEVICE_EXTENSIONS);
            put("}");
        }
    }
    put("]");
}

int main(int argc, char **argv) {
    put("\n{\"probe\":1");
    if (argc == 2 && !strcmp(argv[1], "dsp"))
        probe_dsp();
    else if (argc == 2 && !strcmp(argv[1], "opencl"))
        probe_opencl();
    else
        fail("usage: probe dsp | probe opencl");
    finish();
}
