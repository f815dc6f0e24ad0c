package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCheckConfigOnTeamFiles(t *testing.T) {
	directory := t.TempDir()
	writeTeamFile := func(name, content string) {
		if err := os.WriteFile(filepath.Join(directory, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	expectResult := func(expectedCode int, expectedOutput string, args ...string) {
		t.Helper()
		var output strings.Builder
		if code := Run(t.Context(), args, strings.NewReader(""), &output, &output); code != expectedCode || !strings.Contains(output.String(), expectedOutput) {
			t.Errorf("%q: exit code %d, expected %d and %q in:\n%s", args, code, expectedCode, expectedOutput, &output)
		}
	}
	writeTeamFile("a.yaml", "scope: {resource: 'shop-*'}\nrules: [{notify: true}]")
	expectResult(0, "1 rule and", "check-config", "--strict", filepath.Join(directory, "a.yaml"))
	expectResult(0, "a/rule 1", "check-config", "--rules-directory", directory, "--resource", "shop-1", "--metric", "cpu")
	expectResult(0, "skipped as metadata", "check-config", directory, "--resource", "shop-1", "--metric", "orders_created")

	writeTeamFile("b.yaml", "scope: {resource: '*-db'}\nrules: [{notify: false}]")
	expectResult(0, "disagree about series such as shop-db", "check-config", directory)
	expectResult(exitFailure, "1 warning, and --strict", "check-config", "--strict", directory)

	writeTeamFile("b.yaml", "rules: [{notify: false}]")
	expectResult(exitFailure, "b.yaml: a team file needs a scope", "check-config", directory)
	expectResult(exitUsage, "b.yaml: a team file needs a scope", "detect", "--rules-directory", directory, "-")
}
