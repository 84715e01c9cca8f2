// Exports HotSpot's tables, which say that it has started and nothing else.
#include <stddef.h>
#include <time.h>

struct Field {
    const char *type, *name;
    long is_static;
    const void *address;
};
static const long interpreter = 1;
static const struct Field fields[] = {{"AbstractInterpreter", "_code", 1, &interpreter}, {NULL, NULL, 0, NULL}};

const void *gHotSpotVMStructs = fields, *gHotSpotVMTypes = &fields[1];
long gHotSpotVMStructEntryArrayStride = sizeof(struct Field), gHotSpotVMTypeEntryArrayStride = sizeof(struct Field);
long gHotSpotVMStructEntryTypeNameOffset = 0, gHotSpotVMStructEntryFieldNameOffset = 8;
long gHotSpotVMStructEntryIsStaticOffset = 16, gHotSpotVMStructEntryOffsetOffset = 24;
long gHotSpotVMStructEntryAddressOffset = 24, gHotSpotVMTypeEntryTypeNameOffset = 0, gHotSpotVMTypeEntrySizeOffset = 8;

__attribute__((noipa)) int JNI_CreateJavaVM(void) {
    while (clock() < CLOCKS_PER_SEC / 2)
        for (volatile int i = 0; i < 100000; i++)
            ;
    return 0;
}

int main(void) { return JNI_CreateJavaVM() != 0; }
