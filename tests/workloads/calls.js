// Many short calls among functions that are not inlined. The argument is the number of rounds.
function leaf(x) { return (x * 31 + 7) | 0; }
function middle(x) { return leaf(x) ^ leaf(x + 1); }
function outer(n) { let x = 0; for (let i = 0; i < n; i++) x = middle(x + i); return x; }
function serialise(n) { return JSON.parse(JSON.stringify(Array.from({ length: n }, (_, i) => ({ i, s: `n${i}` })))).length; }
for (let round = Number(process.argv[2]); round > 0; round--) { outer(100000); serialise(500); }
