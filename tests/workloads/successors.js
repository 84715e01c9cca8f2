// Functions called `early` are freed, and others called `late` take their addresses. In between, this stops the process
// whose id is the argument, and takes the name `later`.
let made = 0;
function run(name, milliseconds) {
  const loop = 'for (let i = 0, x = 1; i < 1e5; i++) x = (x * 3 + i) | 0;';
  for (const end = Date.now() + milliseconds; Date.now() < end; ) {
    new Function(`return function ${name}() { ${loop} } // ${made++}`)()();
  }
}

globalThis.gc();
run('early', 120);
process.kill(Number(process.argv[2]), 'SIGSTOP');
globalThis.gc();
globalThis.gc();
process.title = 'later';
run('late', 150);
