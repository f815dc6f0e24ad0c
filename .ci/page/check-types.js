// Runs `tsc --checkJs` on the page's source files and on these scripts. tsc also checks every file that
// a checked one imports, whatever `exclude` says, so the diagnostics of legacyFiles are dropped here.
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { legacyFiles } from "./legacy-files.js";

const compiler = join(import.meta.dirname, "node_modules/.bin/tsc");
const repositoryRoot = join(import.meta.dirname, "../..");
const { stdout, stderr, status, error } = spawnSync(compiler, ["--checkJs", "--pretty", "false", "--project", import.meta.dirname], {
  cwd: repositoryRoot, encoding: "utf8",
});
if (error) throw error;

// A diagnostic starts with "path(line,column)", and its further lines are indented.
const diagnostics = stdout.split(/\n(?=\S)/).filter((text) => text.trim());
const reported = diagnostics.filter((text) => !legacyFiles.some((path) => text.startsWith(`${path}(`)));
if (reported.length > 0 || stderr || (status !== 0 && diagnostics.length === 0)) {
  console.error([...reported, stderr].join("\n"));
  process.exitCode = 1;
}
