/* Atomics and locks. The locks are calls, so that the device can free those of a run that faults. */
#ifndef FAIRLANE_SYNC_H
#define FAIRLANE_SYNC_H

#include <fairlane/io.h>

/* One instruction, which no access moves across. Each gives the old value. */
#define FAIRLANE_AMO(name, type, instruction)                                                                          \
    FAIRLANE_INLINE type name(volatile type *word, type operand)                                                       \
    {                                                                                                                  \
        type old;                                                                                                      \
        __asm__ volatile(instruction " %0, %1, (%2)" : "=r"(old) : "r"(operand), "r"(word) : "memory");                \
        return old;                                                                                                    \
    }

FAIRLANE_AMO(amo_add, int32_t, "amoadd.w")
FAIRLANE_AMO(amo_min, int32_t, "amomin.w")
FAIRLANE_AMO(amo_max, int32_t, "amomax.w")
FAIRLANE_AMO(amo_swap, uint32_t, "amoswap.w")
FAIRLANE_AMO(amo_and, uint32_t, "amoand.w")
FAIRLANE_AMO(amo_or, uint32_t, "amoor.w")
FAIRLANE_AMO(amo_xor, uint32_t, "amoxor.w")
FAIRLANE_AMO(amo_minu, uint32_t, "amominu.w")
FAIRLANE_AMO(amo_maxu, uint32_t, "amomaxu.w")
/* Gives 0 on success. */
FAIRLANE_AMO(store_conditional, uint32_t, "sc.w")

FAIRLANE_INLINE void amo_store(volatile uint32_t *word, uint32_t value)
{
    __asm__ volatile("amoswap.w zero, %z0, (%1)" : : "rJ"(value), "r"(word) : "memory");
}

FAIRLANE_INLINE uint32_t load_reserved(volatile uint32_t *word)
{
    uint32_t value;
    __asm__ volatile("lr.w %0, (%1)" : "=r"(value) : "r"(word) : "memory");
    return value;
}

/* Gives 0 on success, and -1 if the word was not as expected. */
FAIRLANE_INLINE int compare_and_swap(volatile uint32_t *word, uint32_t expected, uint32_t value)
{
    return load_reserved(word) == expected ? (int)store_conditional(word, value) : -1;
}

/* 0 is free, and 1 is held. */
typedef volatile uint32_t spin_lock_t;
typedef volatile uint32_t futex_t;

/* A writer holds glock. The first reader takes it for all readers, and the last frees it. */
typedef struct spin_rw_lock {
    spin_lock_t glock;
    volatile int32_t num_readers;
} spin_rw_lock_t;

FAIRLANE_INLINE int spin_lock_init(spin_lock_t *lock)
{
    amo_store(lock, 0);
    return SPIN_OK;
}

/* Gives 1 if it took the lock. */
FAIRLANE_INLINE int spin_lock_try_lock(spin_lock_t *lock)
{
    return (int)fairlane_call1(FAIRLANE_TRY_LOCK, (uint32_t)lock);
}

#define FAIRLANE_LOCK_CALL(name, type, number)                                                                         \
    FAIRLANE_INLINE int name(type *lock)                                                                               \
    {                                                                                                                  \
        fairlane_call1(number, (uint32_t)lock);                                                                        \
        return SPIN_OK;                                                                                                \
    }

FAIRLANE_LOCK_CALL(spin_lock_lock, spin_lock_t, FAIRLANE_LOCK)
FAIRLANE_LOCK_CALL(spin_lock_unlock, spin_lock_t, FAIRLANE_UNLOCK)
FAIRLANE_LOCK_CALL(spin_rw_lock_w_lock, spin_rw_lock_t, FAIRLANE_LOCK)
FAIRLANE_LOCK_CALL(spin_rw_lock_w_unlock, spin_rw_lock_t, FAIRLANE_UNLOCK)
FAIRLANE_LOCK_CALL(spin_rw_lock_r_lock, spin_rw_lock_t, FAIRLANE_READ_LOCK)
FAIRLANE_LOCK_CALL(spin_rw_lock_r_unlock, spin_rw_lock_t, FAIRLANE_READ_UNLOCK)

#endif
