/* What a compiler calls for arithmetic that RV32IMAC lacks: 64-bit division, and floating point, rounded to nearest.
 * Only for clang, which is seldom installed with a library for this target. GCC uses its own. */
#include "runtime.h"
#include <stdbool.h>
#include <stdint.h>

#define HELPER(name) __attribute__((section(".runtime." #name))) name

static uint64_t HELPER(divide)(uint64_t dividend, uint64_t divisor, uint64_t *remainder)
{
    uint64_t quotient = 0;
    if (divisor != 0 && dividend >= divisor)
        for (int shift = __builtin_clzll(divisor) - __builtin_clzll(dividend); shift >= 0; shift--) {
            bool fits = dividend >= divisor << shift;
            dividend -= fits ? divisor << shift : 0;
            quotient = quotient << 1 | fits;
        }
    *remainder = dividend;
    return quotient;
}

static uint64_t HELPER(magnitude)(int64_t value)
{
    return value < 0 ? -(uint64_t)value : (uint64_t)value;
}

uint64_t RUNTIME(__udivdi3)(uint64_t a, uint64_t b)
{
    return divide(a, b, &a);
}

uint64_t RUNTIME(__umoddi3)(uint64_t a, uint64_t b)
{
    divide(a, b, &a);
    return a;
}

int64_t RUNTIME(__divdi3)(int64_t a, int64_t b)
{
    uint64_t quotient = __udivdi3(magnitude(a), magnitude(b));
    return (int64_t)((a < 0) != (b < 0) ? -quotient : quotient);
}

int64_t RUNTIME(__moddi3)(int64_t a, int64_t b)
{
    uint64_t remainder = __umoddi3(magnitude(a), magnitude(b));
    return (int64_t)(a < 0 ? -remainder : remainder);
}

/* A float or a double, unpacked: mantissa * 2^exponent. A finite one has bit 62 as the mantissa's highest, and keeps
 * bit 0 set if anything was lost below it. */
typedef struct {
    enum { ZERO, FINITE, INFINITE, NOT_A_NUMBER } kind;
    bool negative;
    int exponent;
    uint64_t mantissa;
} real_t;

static const real_t invalid = {.kind = NOT_A_NUMBER};

static uint64_t HELPER(shift_down)(uint64_t value, int count)
{
    return count > 63 ? value != 0 : value >> count | (value >> count << count != value);
}

static real_t HELPER(normalise)(bool negative, uint64_t mantissa, int exponent)
{
    if (mantissa == 0)
        return (real_t){.kind = ZERO, .negative = negative};
    int shift = __builtin_clzll(mantissa) - 1;
    return (real_t){FINITE, negative, exponent - shift, shift < 0 ? shift_down(mantissa, 1) : mantissa << shift};
}

/* A format has `fraction` bits of mantissa, and an exponent field whose largest value is `top`. */
static real_t HELPER(unpack)(uint64_t bits, int fraction, int top)
{
    uint64_t one = 1ull << fraction, mantissa = bits & (one - 1);
    int field = (int)(bits >> fraction) & top;
    bool negative = bits >> fraction > (uint64_t)top;
    if (field == top)
        return (real_t){.kind = mantissa ? NOT_A_NUMBER : INFINITE, .negative = negative};
    return normalise(negative, field ? mantissa | one : mantissa, (field ? field : 1) - top / 2 - fraction);
}

static uint64_t HELPER(pack)(real_t x, int fraction, int top)
{
    uint64_t infinity = (uint64_t)top << fraction, sign = (uint64_t)(x.negative ? top + 1 : 0) << fraction;
    int field = x.exponent + 62 + top / 2;
    if (x.kind == NOT_A_NUMBER)
        return infinity | 1ull << (fraction - 1);
    if (x.kind == ZERO)
        return sign;
    if (x.kind == INFINITE || field >= top)
        return sign | infinity;
    /* Two bits are kept below the result. Its leading bit, and any carry from rounding, add to the exponent. */
    uint64_t kept = shift_down(x.mantissa, 60 - fraction + (field < 1 ? 1 - field : 0));
    return sign | (((uint64_t)(field < 1 ? 0 : field - 1) << fraction) + ((kept + 1 + (kept >> 2 & 1)) >> 2));
}

static real_t HELPER(sum)(real_t a, real_t b)
{
    if (a.kind == INFINITE && b.kind == INFINITE && a.negative != b.negative)
        return invalid;
    if (a.kind == ZERO && b.kind == ZERO)
        return normalise(a.negative && b.negative, 0, 0);
    if (a.kind != FINITE || b.kind != FINITE)
        return a.kind > b.kind ? a : b;
    bool a_larger = a.exponent != b.exponent ? a.exponent > b.exponent : a.mantissa > b.mantissa;
    real_t large = a_larger ? a : b, small = a_larger ? b : a;
    uint64_t aligned = shift_down(small.mantissa, large.exponent - small.exponent);
    uint64_t total = a.negative == b.negative ? large.mantissa + aligned : large.mantissa - aligned;
    return normalise(large.negative && total != 0, total, large.exponent);
}

static real_t HELPER(difference)(real_t a, real_t b)
{
    b.negative = !b.negative;
    return sum(a, b);
}

/* The kind of a product whose factors are not both finite. */
static real_t HELPER(special_product)(real_t a, real_t b)
{
    bool infinite = a.kind == INFINITE || b.kind == INFINITE;
    if (a.kind == NOT_A_NUMBER || b.kind == NOT_A_NUMBER || (infinite && (a.kind == ZERO || b.kind == ZERO)))
        return invalid;
    return (real_t){.kind = infinite ? INFINITE : ZERO, .negative = a.negative != b.negative};
}

static real_t HELPER(product)(real_t a, real_t b)
{
    if (a.kind != FINITE || b.kind != FINITE)
        return special_product(a, b);
    uint64_t a_high = a.mantissa >> 32, a_low = (uint32_t)a.mantissa;
    uint64_t b_high = b.mantissa >> 32, b_low = (uint32_t)b.mantissa;
    uint64_t low = a_low * b_low, middle = a_high * b_low + a_low * b_high + (low >> 32);
    uint64_t high = (a_high * b_high + (middle >> 32)) | ((uint32_t)(middle | low) != 0);
    return normalise(a.negative != b.negative, high, a.exponent + b.exponent + 64);
}

static real_t HELPER(quotient)(real_t a, real_t b)
{
    if (a.kind != FINITE || b.kind != FINITE) {
        b.kind = b.kind == ZERO ? INFINITE : b.kind == INFINITE ? ZERO : b.kind;
        return special_product(a, b);
    }
    uint64_t result = 0, rest = a.mantissa;
    for (int bit = 0; bit < 60; bit++) {
        bool fits = rest >= b.mantissa;
        rest = (fits ? rest - b.mantissa : rest) << 1;
        result = result << 1 | fits;
    }
    return normalise(a.negative != b.negative, result | (rest != 0), a.exponent - b.exponent - 59);
}

/* Below, at or above zero as a is to b. */
static int HELPER(compare)(real_t a, real_t b, int if_unordered)
{
    if (a.kind == NOT_A_NUMBER || b.kind == NOT_A_NUMBER)
        return if_unordered;
    real_t gap = difference(a, b);
    return gap.kind == ZERO || gap.kind == NOT_A_NUMBER ? 0 : gap.negative ? -1 : 1;
}

/* Towards zero. C leaves a value out of range undefined. */
static uint64_t HELPER(integer)(real_t x)
{
    uint64_t whole = x.kind != FINITE || x.exponent < -62 ? 0
                     : x.exponent > 0                     ? x.mantissa << 1
                                                          : x.mantissa >> -x.exponent;
    return x.negative ? -whole : whole;
}

/* Under the ilp32 ABI a float travels as its bits, so these take and give integers. */
#define OPERATION(name, bits_t, format, operation)                                                                     \
    bits_t RUNTIME(name)(bits_t a, bits_t b)                                                                           \
    {                                                                                                                  \
        return (bits_t)pack(operation(unpack(a, format), unpack(b, format)), format);                                  \
    }
#define COMPARISON(name, bits_t, format, if_unordered)                                                                 \
    int RUNTIME(name)(bits_t a, bits_t b)                                                                              \
    {                                                                                                                  \
        return compare(unpack(a, format), unpack(b, format), if_unordered);                                            \
    }
#define CONVERSION(name, to_t, from_t, result)                                                                         \
    to_t RUNTIME(name)(from_t a)                                                                                       \
    {                                                                                                                  \
        return (to_t)(result);                                                                                         \
    }

#define FORMAT_sf 23, 0xff
#define FORMAT_df 52, 0x7ff

#define FUNCTIONS(mode, bits_t)                                                                                        \
    OPERATION(__add##mode##3, bits_t, FORMAT_##mode, sum)                                                              \
    OPERATION(__sub##mode##3, bits_t, FORMAT_##mode, difference)                                                       \
    OPERATION(__mul##mode##3, bits_t, FORMAT_##mode, product)                                                          \
    OPERATION(__div##mode##3, bits_t, FORMAT_##mode, quotient)                                                         \
    COMPARISON(__eq##mode##2, bits_t, FORMAT_##mode, 1)                                                                \
    COMPARISON(__ne##mode##2, bits_t, FORMAT_##mode, 1)                                                                \
    COMPARISON(__lt##mode##2, bits_t, FORMAT_##mode, 1)                                                                \
    COMPARISON(__le##mode##2, bits_t, FORMAT_##mode, 1)                                                                \
    COMPARISON(__gt##mode##2, bits_t, FORMAT_##mode, -1)                                                               \
    COMPARISON(__ge##mode##2, bits_t, FORMAT_##mode, -1)                                                               \
    int RUNTIME(__unord##mode##2)(bits_t a, bits_t b)                                                                  \
    {                                                                                                                  \
        return __lt##mode##2(a, b) != __gt##mode##2(a, b);                                                             \
    }                                                                                                                  \
    CONVERSION(__fix##mode##si, int32_t, bits_t, integer(unpack(a, FORMAT_##mode)))                                    \
    CONVERSION(__fixuns##mode##si, uint32_t, bits_t, integer(unpack(a, FORMAT_##mode)))                                \
    CONVERSION(__fix##mode##di, int64_t, bits_t, integer(unpack(a, FORMAT_##mode)))                                    \
    CONVERSION(__fixuns##mode##di, uint64_t, bits_t, integer(unpack(a, FORMAT_##mode)))                                \
    CONVERSION(__floatsi##mode, bits_t, int32_t, pack(normalise(a < 0, magnitude(a), 0), FORMAT_##mode))               \
    CONVERSION(__floatunsi##mode, bits_t, uint32_t, pack(normalise(false, a, 0), FORMAT_##mode))                       \
    CONVERSION(__floatdi##mode, bits_t, int64_t, pack(normalise(a < 0, magnitude(a), 0), FORMAT_##mode))               \
    CONVERSION(__floatundi##mode, bits_t, uint64_t, pack(normalise(false, a, 0), FORMAT_##mode))

FUNCTIONS(sf, uint32_t)
FUNCTIONS(df, uint64_t)
CONVERSION(__extendsfdf2, uint64_t, uint32_t, pack(unpack(a, FORMAT_sf), FORMAT_df))
CONVERSION(__truncdfsf2, uint32_t, uint64_t, pack(unpack(a, FORMAT_df), FORMAT_sf))
