// JavaScript stacks of many shapes. The arguments are a shape, and the seconds of CPU time to spend in it.
const { Worker, isMainThread, workerData } = require('worker_threads');
const [shape, seconds] = isMainThread ? process.argv.slice(2) : workerData;

function deadline() {
  const used = () => process.cpuUsage().user + process.cpuUsage().system;
  const end = used() + 1e6 * seconds;
  return () => used() >= end;
}
function repeat(work) {
  for (const isOver = deadline(); !isOver(); ) work();
}
function spin(x) {
  for (let i = 0; i < 20000; i++) x = (x * 31 + i) & 0xffff;
  return x;
}

// Tiny calls, so that most samples are in prologues, epilogues and builtins.
const red = (x) => [x, x + 1].length + x;
const green = (x) => String(x).length + x;
function callRed(x) { return red(x) + 1; }
function callGreen(x) { return green(x) + 2; }
function calls() { for (let i = 0, x = 0; i < 20000; i++) x = callGreen(callRed(x)) & 0xffff; }

// Each closure is new, and is moved or freed within milliseconds.
const makeEven = (n) => function even() { return new Array(2000).fill(n).length + spin(n); };
const makeOdd = (n) => function odd() { return new Array(2000).fill(n).length + spin(n); };
function runEven() { return makeEven(1)() + 1; }
function runOdd() { return makeOdd(2)() + 1; }

async function awaited() {
  for (const isOver = deadline(); !isOver(); spin(1)) await null;
}

// Functions of the same size come and go, and a compacting collection moves those that stay.
let made = 0;
function churn() {
  const n = made++;
  const source = `function inner_${n}(x) { for (let i = 0; i < 3000; i++) x = (x * 31 + i) & 0xffff; return x; }
    return function outer_${n}(x) { return inner_${n}(x) + 1; };`;
  const outer = new Function(source)();
  for (let i = 0; i < 500; i++) outer(i);
  // Most are gone before the recorder can read them, and stay unnamed. These live long enough.
  for (const end = Date.now() + (n % 33 === 1 ? 200 : 0); Date.now() < end;) outer(n);
  if (n % 8 === 0) globalThis.gc();
}

function descend(depth) {
  if (depth > 0) return descend(depth - 1) + 1;
  for (let i = 0; i < 50; i++) depth = spin(depth);
  return depth;
}

function large(x) { for (let i = 0; i < 60; i++) x = spin(x); return x; }
function medium(x) { for (let i = 0; i < 30; i++) x = spin(x); return x; }
function small(x) { for (let i = 0; i < 10; i++) x = spin(x); return x; }
function shares() {
  let x = large(1);
  x = medium(x);
  return small(x) + 1;
}

function rounds() {
  let count = 0;
  for (const end = Date.now() + 1000 * seconds; Date.now() < end; count++) descend(30);
  console.log(count);
}

// `surprise` is inlined into `optimised`, and then takes a path that was never compiled.
function surprise(isLast) {
  if (isLast) repeat(() => spin(1));
}
function optimised(isLast) {
  surprise(isLast);
  return 1;
}
function deoptimised() {
  eval('%PrepareFunctionForOptimization(optimised); %PrepareFunctionForOptimization(surprise); optimised(false)');
  eval('optimised(false); %OptimizeFunctionOnNextCall(optimised); optimised(false)');
  optimised(true);
}

function up() { return spin(1); }
function throughAddon() { return require('./addon.node').down(up) + 1; }
function inWorker() { return spin(1) + 1; }
// Works twice, and ends its worker straight after. In between, the recorder has time to read.
function untilTheEnd() {
  [0, 500].reduceRight((_, pause) => {
    repeat(inWorker);
    return Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, pause);
  }, '');
  process.exit();
}
function withWorker(work) {
  return isMainThread ? new Worker(__filename, { workerData: [shape, seconds] }) : work();
}

const shapes = {
  calls: () => repeat(calls),
  closures: () => repeat(() => runEven() + runOdd()),
  awaited,
  deoptimised,
  rounds,
  churn: () => repeat(churn),
  deep: () => repeat(() => descend(3000)),
  shares: () => repeat(shares),
  addon: () => repeat(throughAddon),
  worker: () => withWorker(() => repeat(inWorker)),
  ending: () => withWorker(untilTheEnd),
};
shapes[shape]();
// On a busy machine, the recorder needs a moment to read the process.
setTimeout(() => {}, 500);
