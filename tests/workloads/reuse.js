// Compiles functions, runs them and drops them, so that new code keeps taking the addresses of old. `outer_N` calls
// only `inner_N`.
const end = Date.now() + 1000 * process.argv[2];
for (let n = 0; Date.now() < end; n++) {
  const source = `function inner_${n}(x) { for (let i = 0; i < 300; i++) x = (x * ${n + 3} + i) | 0; return x; }
    return function outer_${n}() { let x = 1; for (let i = 0; i < 3000; i++) x = inner_${n}(x); return x; }`;
  new Function(source)()();
  if (n % 4 === 0) globalThis.gc();
}
