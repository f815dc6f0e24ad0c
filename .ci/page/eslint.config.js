// Run from the repository's root: make lint-page.
import js from "@eslint/js";
import globals from "globals";
import { legacyFiles } from "./legacy-files.js";

export default [
  { ignores: [...legacyFiles, ".tools/", "bin/", "dist/"] },
  js.configs.recommended,
  { files: ["internal/transport/ui/static/**"], languageOptions: { globals: globals.browser } },
  { files: [".ci/page/**"], languageOptions: { globals: globals.node } },
  {
    linterOptions: { reportUnusedDisableDirectives: "error" },
    rules: { eqeqeq: "error", "no-shadow": "error", "no-var": "error", "prefer-const": "error" },
  },
];
