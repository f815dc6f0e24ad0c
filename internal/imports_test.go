package internal

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// allowedImports lists the packages as docs/architecture.md does, each with all that it may import from this module.
// A name that ends in /... stands for a directory's whole tree.
var allowedImports = map[string]string{
	// The core.
	"series":          "",
	"compress":        "",
	"model":           "series compress model/period",
	"model/period":    "",
	"detect":          "series compress model",
	"inherit":         "series detect",
	"incident":        "series detect",
	"topk":            "",
	"storage/history": "series",

	// Rules and configuration.
	"units":            "",
	"rules":            "series units",
	"rules/annotation": "",
	"config":           "series units rules/...",

	// Storage.
	"storage/envelope":    "",
	"storage/kv":          "",
	"storage/kv/boltkv":   "storage/kv",
	"storage/kv/rediskv":  "storage/kv",
	"storage/kv/kvtest":   "storage/kv/...",
	"storage/lease":       "storage/kv",
	"storage/seriesstore": "series detect storage/...",

	// The engine, and what pods share through the store.
	"engine":                "series detect inherit incident rules storage/...",
	"ranking":               "engine topk storage/...",
	"alerting":              "series detect engine rules storage/...",
	"alerting/alertmanager": "series engine alerting rules/annotation storage/kv transport/promlabels units",
	"alerting/maintenance":  "series engine rules storage/kv",
	"correlator":            "series engine incident alerting/alertmanager rules/... storage/...",
	"querying":              "series engine config storage/... transport/promlabels transport/promquery",

	// Transports.
	"transport/auth":        "gen/...",
	"transport/grpcapi":     "gen/... series detect incident topk engine alerting/... correlator querying ranking transport/httproutes transport/jsonwire",
	"transport/ingest":      "series engine rules storage/... transport/promlabels",
	"transport/httproutes":  "",
	"transport/jsonwire":    "",
	"transport/memlimit":    "transport/grpcapi",
	"transport/otlp":        "series engine storage/kv transport/grpcapi transport/ingest transport/jsonwire transport/promlabels",
	"transport/promlabels":  "series",
	"transport/promquery":   "series units",
	"transport/remotewrite": "series engine storage/kv transport/grpcapi transport/ingest transport/promlabels",
	"transport/server":      "gen/openapi transport/auth transport/grpcapi transport/memlimit",
	"transport/ui":          "",
	"transport/writeback":   "series engine rules transport/promlabels",

	// The command line.
	"cli":            "gen/... series units config rules storage/... engine alerting/... correlator querying ranking transport/... cli/...",
	"cli/backfill":   "gen/... series cli/replay cli/seriesfile",
	"cli/capacity":   "",
	"cli/client":     "gen/... client series units cli/replay cli/seriesfile",
	"cli/demo":       "series engine rules",
	"cli/replay":     "series detect inherit rules cli/seriesfile",
	"cli/report":     "gen/... series incident rules cli/backfill cli/client cli/replay cli/seriesfile",
	"cli/seriesfile": "series transport/promlabels",

	"tools/protoc-gen-openapi": "transport/httproutes",
	"testenv":                  "",
	"testenv/released":         "",
}

var (
	corePackages    = strings.Fields("series compress model model/period detect inherit incident topk storage/history")
	impureImports   = strings.Fields("os net net/http log log/slog context crypto/rand math/rand math/rand/v2")
	impureFunctions = strings.Fields("Now Since Until Sleep After Tick")
)

func TestImportsFollowTheLayers(t *testing.T) {
	violations, fileCount, err := findViolations(os.DirFS("."))
	if err != nil || fileCount < len(allowedImports) {
		t.Fatalf("checked %d files: %v", fileCount, err)
	}
	for _, violation := range violations {
		t.Error(violation)
	}
}

func TestViolationsAreFoundInNestedPackages(t *testing.T) {
	for name, source := range map[string]string{
		"model/period/import.go":    `package p; import "github.com/anomalyd/anomalyd/internal/storage/kv"`,
		"model/period/io.go":        `package p; import "os"`,
		"model/period/clock.go":     `package p; var now = time.Now()`,
		"model/period/goroutine.go": `package p; func f() { go f() }`,
		"storage/kv/unlisted/a.go":  `package p`,
	} {
		if violations, _, err := findViolations(fstest.MapFS{name: {Data: []byte(source)}}); err != nil || len(violations) != 1 {
			t.Errorf("%s: violations %q, error %v; expected one violation", name, violations, err)
		}
	}
}

func findViolations(tree fs.FS) (violations []string, fileCount int, err error) {
	err = fs.WalkDir(tree, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(tree, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, 0)
		if err == nil {
			fileCount, violations = fileCount+1, append(violations, checkFile(name, file)...)
		}
		return err
	})
	return violations, fileCount, err
}

func checkFile(name string, file *ast.File) (violations []string) {
	allowed, isListed := allowedImports[path.Dir(name)]
	if !isListed {
		return []string{name + " is in a package that allowedImports does not list"}
	}
	isCore := slices.Contains(corePackages, path.Dir(name))
	for _, spec := range file.Imports {
		imported := strings.Trim(spec.Path.Value, `"`)
		relative, isOwn := strings.CutPrefix(imported, "github.com/anomalyd/anomalyd/")
		if isOwn && !isAllowed(allowed, strings.TrimPrefix(relative, "internal/")) || isCore && slices.Contains(impureImports, imported) {
			violations = append(violations, fmt.Sprintf("%s imports %s", name, imported))
		}
	}
	for node := range ast.Preorder(file) {
		if isCore && isImpure(node) {
			violations = append(violations, name+" starts a goroutine or reads the clock")
		}
	}
	return violations
}

func isAllowed(patterns, imported string) bool {
	return slices.ContainsFunc(strings.Fields(patterns), func(pattern string) bool {
		root, isTree := strings.CutSuffix(pattern, "/...")
		return imported == root || isTree && strings.HasPrefix(imported, root+"/")
	})
}

func isImpure(node ast.Node) bool {
	if selector, ok := node.(*ast.SelectorExpr); ok {
		qualifier, _ := selector.X.(*ast.Ident)
		return qualifier != nil && qualifier.Name == "time" && slices.Contains(impureFunctions, selector.Sel.Name)
	}
	_, isGoStatement := node.(*ast.GoStmt)
	return isGoStatement
}
