// Spends its time in the C++ runtime's own unwinder.
#include <stdexcept>
#include "spin.h"
KEEP void thrower(int depth) { if (depth == 0) throw std::runtime_error("x"); thrower(depth - 1); AFTER_CALL(); }
KEEP void catcher() { try { thrower(3); } catch (const std::exception &) {} }
int main() { for (int i = 0; i < 80000; i++) catcher(); }
