/* Describes itself as a version of HotSpot that pprofd does not know, and spins. */
#include <stddef.h>
#include <stdint.h>

struct entry {
    const char *type;
    const char *member;
    uint64_t offset;
    const void *address;
};

static const int version = 99;
static const struct entry entries[] = {{"Abstract_VM_Version", "_vm_major_version", 0, &version},
                                       {0}};

const struct entry *gHotSpotVMStructs = entries;
uint64_t gHotSpotVMStructEntryArrayStride = sizeof(struct entry);
uint64_t gHotSpotVMStructEntryTypeNameOffset = offsetof(struct entry, type);
uint64_t gHotSpotVMStructEntryFieldNameOffset = offsetof(struct entry, member);
uint64_t gHotSpotVMStructEntryOffsetOffset = offsetof(struct entry, offset);
uint64_t gHotSpotVMStructEntryAddressOffset = offsetof(struct entry, address);

int main(void)
{
    for (volatile unsigned count = 0;; count++)
        continue;
}
