// A native add-on for shapes.js, which works and calls back into JavaScript. Node-API is a stable
// interface, so it declares what it needs.
#include <stddef.h>

int napi_get_cb_info(void *env, void *info, size_t *count, void **arguments, void **self, void **data);
int napi_call_function(void *env, void *self, void *function, size_t count, void **arguments, void **result);
int napi_create_function(void *env, const char *name, size_t length, void *(*body)(void *, void *), void *data,
                         void **result);
int napi_set_named_property(void *env, void *object, const char *name, void *value);

__attribute__((noipa)) static int in_c(int x) {
    for (int i = 0; i < 20000; i++)
        x = (x * 31 + i) & 0xffff;
    return x;
}

static void *down(void *env, void *info) {
    size_t count = 1;
    void *callback, *self, *result = NULL;
    napi_get_cb_info(env, info, &count, &callback, &self, NULL);
    in_c(1);
    napi_call_function(env, self, callback, 0, NULL, &result);
    return result;
}

void *napi_register_module_v1(void *env, void *exports) {
    void *function;
    napi_create_function(env, "down", 4, down, NULL, &function);
    napi_set_named_property(env, exports, "down", function);
    return exports;
}
