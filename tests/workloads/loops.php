<?php
// Spends its time in code that PHP's JIT compiles, and in a function of C that this code calls.
function work(int $rounds): int {
    $x = 1;
    for ($i = 0; $i < $rounds; $i++) {
        $x = ($x * 31 + $i) % 1000003;
        if ($i % 50 == 0) $x += strlen(md5((string) $x));
    }
    return $x;
}
for ($round = 0; $round < 40; $round++) work(1000000);
