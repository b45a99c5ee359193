// Lints all the project's JavaScript: the page, its browser tests and its benchmark.

import js from "@eslint/js";
import globals from "globals";

const MARKUP_SINKS = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default [
  { ignores: ["build*/", "pprofd-*/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...MARKUP_SINKS.map((property) => ({ property, message: "Names must stay text." })),
      ],
    },
  },
  { files: ["tests/**", "bench/**"], languageOptions: { globals: globals.node } },
];
