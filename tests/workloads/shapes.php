<?php
// Stacks of known shapes, each of which is printed as debug_backtrace sees it. Each takes 60 ms of CPU time.
namespace App;

function used() { $usage = getrusage(); return $usage["ru_utime.tv_sec"] + $usage["ru_utime.tv_usec"] / 1e6; }

function spin() {
    $frames = debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS);
    $callers = [];
    foreach ($frames as $index => $callee) {
        $caller = $frames[$index + 1] ?? ["function" => "{main}"];
        $name = str_contains($caller["function"], "{closure") ? "{closure}" : $caller["function"];
        $callers[] = (isset($caller["class"]) ? "$caller[class]::" : "") . $name . (isset($callee["line"]) ? ":$callee[line]" : "");
    }
    echo implode(";", array_reverse($callers)), "\n";
    for ($end = used() + 0.06; used() < $end;)
        for ($x = $i = 0; $i < 9000; $i++)
            $x = ($x * 31 + $i * 7 + ($x >> 3)) & 0xffff; // the hot line
}

class Shape {
    function __construct() { $this->area(); }
    function area() { spin(); }
    static function each() { array_map(function ($item) { spin(); }, [1]); }
}

function inner() { spin(); yield 1; }
function middle() { yield from inner(); }
function outer() { yield from middle(); }
function down($depth) { $depth ? down($depth - 1) : spin(); }

// On a busy machine, pcollect is late to see a new interpreter.
usleep(100000);
new Shape();
Shape::each();
foreach (outer() as $item);
down(1000);
