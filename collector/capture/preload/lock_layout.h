/* What the lock wrappers read of a C library's locks. Programs have the initializers compiled in,
 * so the layouts do not change. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#define PEEK(type, lock, field) __atomic_load_n(&((const type *)(lock))->field, __ATOMIC_RELAXED)

#ifdef __GLIBC__

enum {
    SPECIAL_MUTEX_KINDS = 0x70, /* robust, priority-inheriting or priority-protecting */
    MUTEX_TYPE_MASK = 3,
    /* In __readers, above which is their number. */
    RWLOCK_WRITE_PHASE = 1,
    RWLOCK_WRITER = 2,
};

#define MUTEX_IS_FREE(lock) (PEEK(pthread_mutex_t, lock, __data.__lock) == 0)
/* Whether no other thread has tried to lock it since the caller, which holds it, did. One that
 * spins on an adaptive mutex leaves no sign. */
#define MUTEX_IS_UNASKED_FOR(lock)                                                                 \
    (PEEK(pthread_mutex_t, lock, __data.__lock) == 1 &&                                            \
     (PEEK(pthread_mutex_t, lock, __data.__kind) & MUTEX_TYPE_MASK) != PTHREAD_MUTEX_ADAPTIVE_NP)
/* Whether the caller, which holds it, has entered it more than once. */
#define MUTEX_IS_REENTERED(lock) (PEEK(pthread_mutex_t, lock, __data.__count) > 1)
/* Whether trying it is not quite the same as locking it. Such a mutex has an owner to look at. */
#define MUTEX_IS_SPECIAL(lock) (PEEK(pthread_mutex_t, lock, __data.__kind) & SPECIAL_MUTEX_KINDS)
#define MUTEX_HAS_OWNER(lock) (PEEK(pthread_mutex_t, lock, __data.__owner) != 0)
#define RWLOCK_ADMITS_READER(lock)                                                                 \
    (!(PEEK(pthread_rwlock_t, lock, __data.__readers) & RWLOCK_WRITER))
#define RWLOCK_IS_FREE(lock) (PEEK(pthread_rwlock_t, lock, __data.__readers) <= RWLOCK_WRITE_PHASE)

#else

enum {
    /* Indexes of a mutex's words. */
    MUTEX_LOCK_WORD = 1,
    MUTEX_REENTRIES_WORD = 5,
    /* The first word of a read-write lock counts readers, and is all ones for a writer. */
    RWLOCK_WRITER = 0x7fffffff,
};

#define MUTEX_IS_FREE(lock) (PEEK(pthread_mutex_t, lock, __u.__i[MUTEX_LOCK_WORD]) == 0)
#define MUTEX_IS_REENTERED(lock) (PEEK(pthread_mutex_t, lock, __u.__i[MUTEX_REENTRIES_WORD]) > 0)
#define MUTEX_IS_UNASKED_FOR(lock) false
/* musl locks every kind by trying it first. */
#define MUTEX_IS_SPECIAL(lock) false
#define MUTEX_HAS_OWNER(lock) false
#define RWLOCK_ADMITS_READER(lock)                                                                 \
    ((PEEK(pthread_rwlock_t, lock, __u.__i[0]) & RWLOCK_WRITER) != RWLOCK_WRITER)
#define RWLOCK_IS_FREE(lock) (PEEK(pthread_rwlock_t, lock, __u.__i[0]) == 0)

#endif
