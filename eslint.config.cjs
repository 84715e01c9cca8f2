// CommonJS, so that `require` finds these through the NODE_PATH that scripts/lint sets.
const js = require("@eslint/js");
const globals = require("globals");

module.exports = [
  js.configs.recommended,
  { files: ["folder/**", "reporter/**"], languageOptions: { globals: globals.browser } },
  { files: ["tests/**", "*.cjs"], languageOptions: { globals: globals.node } },
];
