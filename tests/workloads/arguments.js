// Tiny calls with too many arguments on the left, and too few on the right. The argument is in seconds of CPU time.
function left_inner(x) { return x + 1; }
function right_inner(x, y = 1, z = 2) { return x + y - z; }
function left_outer(x) { return left_inner(x, 1, 2) + 1; }
function right_outer(x, unused) { return right_inner(x) + (unused ?? `${x}`.length); }
function driver(seconds) {
  let x = 1;
  for (const end = process.cpuUsage().user + 1e6 * seconds; process.cpuUsage().user < end; )
    for (let i = 0; i < 1000; i++) x = right_outer(left_outer(x, i)) & 0xff;
  return x;
}
function run() { return driver(Number(process.argv[2])) + 1; }
run();
// On a busy machine, the recorder needs a moment to read the process.
setTimeout(() => {}, 500);
