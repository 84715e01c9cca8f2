// Functions with internal linkage, which gcc's debug info knows only by their bare names.
#include <cstddef>
#ifndef INLINE
#define INLINE inline __attribute__((always_inline))
#endif
volatile int sink;
namespace shapes {
template <typename T> struct Box { T value; };
enum class Side { Left };
typedef struct { int x; } Plain;
namespace {
struct Ring {
    INLINE void spelt_method(int &count) const { sink = count; }
    static INLINE void spelt_static() { sink = 2; }
};
INLINE void spelt_numbers(std::size_t size, const short, unsigned char, double) { sink = size; }
}
static INLINE void spelt_types(const Box<int> &box, Side, Plain *, Ring &&) { sink = box.value; }
}
static INLINE void spelt_pointers(const char *const *, void *, int (*)(long, bool)) { sink = 5; }
static INLINE void spelt_plain() { sink = 6; }

int main(int count, char **) {
    shapes::Ring().spelt_method(count);
    shapes::Ring::spelt_static();
    shapes::spelt_numbers(3, 0, 0, 0);
    shapes::spelt_types({4}, shapes::Side::Left, nullptr, {});
    spelt_pointers(nullptr, nullptr, nullptr);
    spelt_plain();
}
