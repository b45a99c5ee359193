/* Places Ruby's frames among the native ones. Runs in signal handlers: nothing here calls the C
 * library.
 *
 * Each entry into the interpreter is a call of rb_vm_exec, which links a "tag" on the native stack
 * to catch exceptions. So do rb_ensure and others, but rb_vm_exec's tags all resume at one address,
 * and have nil for a value. That needs no symbol, which a stripped Ruby 3.3 would lack. */
#include "collector/runtime/ruby/ruby.h"

#include "collector/runtime/tracers.h"

enum {
    WORD = sizeof(uint64_t),
    TAGS_MAX = 1024,
    LINKS_MAX = 4096,
    LOOP_FRAME_BYTES_MAX = 1024,
    ADDRESS_BITS = 47
};

/* Those whose value is nil, innermost first. */
struct tags {
    size_t count;
    bool is_whole;
    bool are_long;
    uint64_t root; /* the outermost of all, which is seldom a loop's */
    struct tag {
        uint64_t address;
        uint64_t resume;
    } list[TAGS_MAX];
};

_Static_assert(sizeof(struct tags) <= TRACE_SCRATCH_BYTES, "they are kept there");

/* Another thread may have moved since its stack was copied, and its frames are read as they are. */
static uint64_t read_word(struct pprofd_trace *trace, uint64_t address)
{
    uint64_t word;
    return trace->read(trace, address, &word, sizeof word) == 0 ? word : UINT64_MAX;
}

/* A scrambled word is hardly ever an address. */
static bool is_long_tag(struct pprofd_trace *trace, uint64_t tag)
{
    return read_word(trace, tag + RUBY_TAG_RESUME) >> ADDRESS_BITS != 0;
}

static void list_tags(const struct ruby *ruby, struct pprofd_trace *trace,
                      const struct ruby_context *context, struct tags *tags)
{
    uint64_t tag = context->tag;
    tags->count = 0;
    tags->root = 0;
    tags->are_long = tag != 0 && is_long_tag(trace, tag);
    const uint64_t resume = tags->are_long ? RUBY_LONG_TAG_RESUME : RUBY_TAG_RESUME;
    const uint64_t previous = tags->are_long ? RUBY_LONG_TAG_PREVIOUS : RUBY_TAG_PREVIOUS;
    for (int links = 0; links < LINKS_MAX && tags->count < TAGS_MAX &&
                        tag >= context->stack_start && tag < context->stack_limit;
         links++) {
        tags->root = tag;
        if (read_word(trace, tag + RUBY_TAG_VALUE) == ruby->layout->nil)
            tags->list[tags->count++] = (struct tag){tag, read_word(trace, tag + resume)};
        tag = read_word(trace, tag + previous);
    }
    /* A thread's first tags may be made above the top that it has recorded. */
    tags->is_whole = tag == 0 || tag - context->stack_limit < LOOP_FRAME_BYTES_MAX;
}

static size_t count_resuming(const struct tags *tags, uint64_t resume)
{
    size_t count = 0;
    for (size_t i = 0; i < tags->count; i++)
        count += tags->list[i].resume == resume;
    return count;
}

/* Other tags leave their value unset, so it may be nil by chance. While every entry is running, an
 * address that is the commonest, with one tag for each, can only be the loop's. */
static uint64_t find_loop_resume(const struct ruby *ruby, const struct tags *tags,
                                 size_t running_entries)
{
    const uint64_t known = atomic_load_explicit(&ruby->hints->loop_resume, memory_order_relaxed);
    if (known != 0 && (running_entries == 0 || count_resuming(tags, known) >= running_entries))
        return known;
    uint64_t best = 0;
    size_t most = 0;
    bool is_tied = false;
    for (size_t i = 0; i < tags->count; i++) {
        const uint64_t resume = tags->list[i].resume;
        const size_t count = resume == best ? 0 : count_resuming(tags, resume);
        if (count < most)
            continue;
        is_tied = count == most;
        most = count;
        if (!is_tied || tags->list[i].address != tags->root)
            best = resume;
    }
    if (is_tied || most != running_entries || most == 0)
        return known != 0 ? known : best;
    atomic_store_explicit(&ruby->hints->loop_resume, best, memory_order_relaxed);
    return best;
}

static uint64_t unscrambled(struct pprofd_trace *trace, uint64_t word)
{
    return (word >> GLIBC_POINTER_ROTATION | word << (64 - GLIBC_POINTER_ROTATION)) ^
           read_word(trace, (uint64_t)trace->thread + GLIBC_POINTER_KEY);
}

/* rb_vm_exec calls the loop proper, so its frames go in the frame just below its stack pointer. */
static const void *place_by_tag(struct pprofd_trace *trace, uint64_t tag, bool is_long)
{
    if (is_long) {
        const uint64_t sp = unscrambled(trace, read_word(trace, tag + RUBY_LONG_TAG_SP));
        return (const void *)(tag - sp < LOOP_FRAME_BYTES_MAX ? sp - WORD : tag);
    }
    for (uint64_t offset = RUBY_TAG_SP; offset <= RUBY_TAG_SP + WORD; offset += WORD) {
        const uint64_t sp = read_word(trace, tag + offset);
        if (tag - sp < LOOP_FRAME_BYTES_MAX)
            return (const void *)(sp - WORD);
    }
    return (const void *)tag;
}

/* An entry's frame is there a little before its tag, and goes a little before it too. So entries
 * and tags are paired from the root, where that is known. */
void ruby_place_frames(const struct ruby *ruby, struct pprofd_trace *trace,
                       const struct ruby_context *context, bool is_whole)
{
    struct tags *const tags = trace->scratch;
    struct pprofd_frame *const frames = trace->frames;
    size_t entries = 0;
    if (!is_whole) /* the entry of the outermost frames is among those that were left out */
        frames[trace->count - 1].stack_address = RUBY_ENTRY;
    for (size_t i = 0; i < trace->count; i++)
        entries += frames[i].stack_address != NULL;
    list_tags(ruby, trace, context, tags);
    is_whole &= tags->is_whole;
    const uint64_t resume =
        find_loop_resume(ruby, tags, is_whole && !frames[0].stack_address ? entries : 0);
    int64_t spare_tags = is_whole ? (int64_t)count_resuming(tags, resume) - (int64_t)entries : 0;
    size_t tag = 0;
    for (size_t i = 0; i < trace->count; i++) {
        if (!frames[i].stack_address)
            continue;
        if (spare_tags < 0) {
            frames[i].stack_address = (const void *)trace->registers->sp;
            spare_tags++;
            continue;
        }
        for (; tag < tags->count && (tags->list[tag].resume != resume || spare_tags > 0); tag++)
            spare_tags -= tags->list[tag].resume == resume;
        frames[i].stack_address =
            tag < tags->count ? place_by_tag(trace, tags->list[tag++].address, tags->are_long)
                              : NULL;
    }
    /* C methods that no Ruby code called, as at the root of an enumerator's fiber. */
    if (is_whole && tags->root != 0 && !frames[trace->count - 1].stack_address)
        frames[trace->count - 1].stack_address = (const void *)tags->root;
}
