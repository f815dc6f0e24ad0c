//go:build deploy

package deploy

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/anomalyd/anomalyd/internal/testenv"
)

var (
	chartPath      = filepath.Join(testenv.GetRoot(), "deploy", "helm", "anomalyd")
	allFeaturesArg = "--values=" + filepath.Join("testdata", "all-features.yaml")
)

func runProgram(t *testing.T, path string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	command := exec.Command(path, args...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("%s %v: %v\n%s%s", filepath.Base(path), args, err, output, &stderr)
	}
	return string(output)
}

// object is a Kubernetes object, without its labels and annotations.
type object struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     map[string]any
}

// decodeObjects returns the objects by KIND/NAME.
func decodeObjects(t *testing.T, manifests string) map[string]object {
	objects := map[string]object{}
	for decoder := yaml.NewDecoder(strings.NewReader(manifests)); ; {
		var o object
		if err := decoder.Decode(&o); errors.Is(err, io.EOF) {
			return objects
		} else if err != nil {
			t.Fatal(err)
		}
		sortVolumes(o.Spec)
		objects[o.Kind+"/"+o.Metadata.Name] = o
	}
}

// sortVolumes sorts the lists whose order has no meaning, and which a patch prepends to.
func sortVolumes(value any) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			sortVolumes(element)
		}
	case map[string]any:
		for key, child := range value {
			if list, isList := child.([]any); isList && strings.HasPrefix(key, "volume") {
				slices.SortFunc(list, func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
			}
			sortVolumes(child)
		}
	}
}

func encodeYAML(t *testing.T, value any) string {
	text, err := yaml.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func renderChart(t *testing.T, release string, args ...string) string {
	return runProgram(t, testenv.FindProgram(t, "helm"), append([]string{"template", release, chartPath}, args...)...)
}

// The patches in deploy/k8s/components are written by hand, so this compares their results with the chart's.
func TestChartMatchesTheOverlays(t *testing.T) {
	helmOnly, configMapHash := regexp.MustCompile(`(?m)^.*# Helm only\n`), regexp.MustCompile(`(?m)(name: anomalyd[a-z-]*)-[2456789bcdfghkmt]{10}$`)
	for overlay, mode := range map[string]string{"own-redis": "external", "redis": "bundled", "redis-cluster": "cluster"} {
		directory := t.TempDir()
		k8s, _ := filepath.Rel(directory, filepath.Join(testenv.GetRoot(), "deploy", "k8s"))
		writeFile(t, directory, "kustomization.yaml", "resources: ["+k8s+"/overlays/"+overlay+"]\ncomponents: ["+k8s+"/components/tls]\nimages: [{name: anomalyd, newTag: v1}]")
		actual := decodeObjects(t, configMapHash.ReplaceAllString(runProgram(t, testenv.FindProgram(t, "kustomize"), "build", directory), "$1"))
		expected := decodeObjects(t, helmOnly.ReplaceAllString(renderChart(t, "anomalyd", "--set", "image.tag=v1,tls.existingSecret=anomalyd-tls,"+
			"tokens.existingSecret=anomalyd-tokens,redis.existingSecret=anomalyd-redis,redis.mode="+mode), ""))
		if actualNames, expectedNames := slices.Sorted(maps.Keys(actual)), slices.Sorted(maps.Keys(expected)); !slices.Equal(actualNames, expectedNames) {
			t.Errorf("%s has %q, and the chart %q", overlay, actualNames, expectedNames)
		}
		for name := range expected {
			if actualSpec, expectedSpec := encodeYAML(t, actual[name].Spec), encodeYAML(t, expected[name].Spec); actualSpec != expectedSpec {
				t.Errorf("%s: %s is\n%s\nand in the chart\n%s", overlay, name, actualSpec, expectedSpec)
			}
		}
	}
}

func TestChartRendersAValidConfiguration(t *testing.T) {
	runProgram(t, testenv.FindProgram(t, "helm"), "lint", "--strict", chartPath, allFeaturesArg)
	objects, binary := decodeObjects(t, renderChart(t, "prod", allFeaturesArg)), testenv.BuildBinary(t)

	deployment, help := encodeYAML(t, objects["Deployment/prod-anomalyd"].Spec), runProgram(t, binary, "serve", "--help")
	for _, match := range regexp.MustCompile(`(?:--|ANOMALYD_)([\w-]+)`).FindAllStringSubmatch(deployment, -1) {
		if flag := "--" + strings.ToLower(strings.ReplaceAll(match[1], "_", "-")); !strings.Contains(help, flag+"=") {
			t.Errorf("serve has no flag %s", flag)
		}
	}
	redisURL := regexp.MustCompile(`rediss://\S+`).FindString(deployment)
	if redisURL != "rediss://:$(REDIS_PASSWORD)@localhost:26379?master_name=mymaster&addr=localhost%3A26380&sentinel_password=$(SENTINEL_PASSWORD)" {
		t.Errorf("the Redis URL is %q", redisURL)
	}

	t.Setenv("ANOMALYD_REDIS_URL", redisURL)
	teams := filepath.Dir(writeFile(t, t.TempDir(), "shop.yaml", objects["ConfigMap/prod-anomalyd-teams"].Data["shop.yaml"]))
	config := writeFile(t, t.TempDir(), "anomalyd.yaml", objects["ConfigMap/prod-anomalyd"].Data["anomalyd.yaml"])
	if output := runProgram(t, binary, "check-config", config, "--rules-directory", teams, "--strict"); !strings.Contains(output, "1 team file") ||
		!strings.Contains(output, "queries and 2 maintenance windows") {
		t.Error(output)
	}

	ruleGroups := encodeYAML(t, objects["PrometheusRule/prod-anomalyd"].Spec)
	runProgram(t, testenv.FindProgram(t, "promtool"), "check", "rules", writeFile(t, t.TempDir(), "rules.yaml", ruleGroups))
	if !strings.Contains(ruleGroups, `up{job="prod-anomalyd"}`) || !strings.Contains(ruleGroups, "anomaly:level") {
		t.Errorf("the PrometheusRule has\n%s", ruleGroups)
	}
	if !jsontext.Value(objects["ConfigMap/prod-anomalyd-dashboard"].Data["anomalyd.json"]).IsValid() {
		t.Error("the dashboard is not valid JSON")
	}
}

func TestChartRejectsInvalidValues(t *testing.T) {
	for values, expected := range map[string]string{
		"redis.mode=clustre":              "must be one of",
		"serviceMonitr.enabled=true":      "serviceMonitr",
		"config.admin-token=x":            "admin-token",
		"teams.shop.rules[0].notify=true": "scope",
		"redis.mode=external":             "needs redis.existingSecret",
		"redis.mode=sentinel":             "needs redis.sentinel.addresses",
		"redis.tls.enabled=true":          "needs redis.mode external or sentinel",
		"tls.verifyClients=true":          "needs tls.existingSecret",
		"presets={http}":                  "need config.prometheus-url",
		"autoscaling.minReplicas=11":      "above autoscaling.maxReplicas",
	} {
		output, err := exec.Command(testenv.FindProgram(t, "helm"), "template", "anomalyd", chartPath, "--set", values).CombinedOutput()
		if err == nil || !strings.Contains(string(output), expected) {
			t.Errorf("%s: the output is %.300q, expected %q", values, output, expected)
		}
	}
}
