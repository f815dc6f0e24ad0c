//go:build deploy

package deploy

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anomalyd/anomalyd/internal/testenv"
)

func TestHelmInstallsAndUpgrades(t *testing.T) {
	k, kubeconfig := startControlPlane(t)
	t.Setenv("KUBECONFIG", kubeconfig)
	t.Setenv("KUBECACHEDIR", t.TempDir())
	helm := testenv.FindProgram(t, "helm")
	upgradeRelease := func(release string, args ...string) {
		t.Helper()
		runProgram(t, helm, append([]string{"upgrade", "--install", release, chartPath, "--namespace=anomalyd"}, args...)...)
	}
	// A pod exists only if the restricted profile has admitted it.
	waitForPods := func(name string, expectedCount int) {
		t.Helper()
		testenv.WaitUntil(t, "the pods of "+name, func() error {
			if pods := strings.Fields(k.mustRun(t, "get", "pods", "-l", "app.kubernetes.io/name="+name, "-o", "name")); len(pods) != expectedCount {
				return fmt.Errorf("they are %q, expected %d", pods, expectedCount)
			}
			return nil
		})
	}
	expectUnchanged := func(step, object, path string, expected bool, change func()) {
		t.Helper()
		before := k.mustRun(t, "get", object, "-o", "jsonpath="+path)
		change()
		if after := k.mustRun(t, "get", object, "-o", "jsonpath="+path); before == "" || (before == after) != expected {
			t.Errorf("%s: %s was %s, and is %s", step, object, before, after)
		}
	}

	upgradeRelease("default")
	waitForPods("default-anomalyd", 1)
	waitForPods("default-anomalyd-redis", 1)
	k.mustRun(t, "scale", "deployment/default-anomalyd", "--replicas=3")
	expectUnchanged("autoscaled replicas", "deployment/default-anomalyd", "{.spec.replicas}", true, func() {
		expectUnchanged("new image", "secret/default-anomalyd-tokens", "{.data}", true, func() { upgradeRelease("default", "--set=image.tag=v2") })
	})
	waitForPods("default-anomalyd", 4) // one of the new version: the rollout waits for it to become ready
	expectUnchanged("new image", "secret/default-anomalyd-redis", "{.data}", true, func() { upgradeRelease("default", "--set=image.tag=v3") })
	expectUnchanged("new rule", "statefulset/default-anomalyd-redis", "{.spec.template}", true, func() {
		expectUnchanged("new rule", "deployment/default-anomalyd", "{.spec.template}", false, func() {
			upgradeRelease("default", "--set=image.tag=v3,rules[0].min=0")
		})
	})
	if output, err := exec.Command(helm, "upgrade", "default", chartPath, "--set=redis.mode=cluster").CombinedOutput(); err == nil || !strings.Contains(string(output), "cannot change between") {
		t.Errorf("a change of the Redis mode gave %v: %s", err, output)
	}
	runProgram(t, helm, "rollback", "default", "1")
	runProgram(t, helm, "uninstall", "default")
	expectUnchanged("reinstallation", "secret/default-anomalyd-tokens", "{.data}", true, func() { upgradeRelease("default") })

	upgradeRelease("cluster", "--set=redis.mode=cluster")
	waitForPods("cluster-anomalyd-redis", 6)
	upgradeRelease("cluster", "--set=redis.mode=cluster,redis.maxmemory=2gb")
	if data := k.mustRun(t, "get", "configmap/cluster-anomalyd-redis", "-o", "jsonpath={.data}"); !strings.Contains(data, `\nmaxmemory 2gb\n`) {
		t.Errorf("redis.conf is %s", data)
	}

	upgradeRelease("external", "--set=redis.mode=external,redis.existingSecret=own-redis")
	waitForPods("external-anomalyd", 1)

	upgradeRelease("full", allFeaturesArg)
	waitForPods("full-anomalyd", 1)
	expectUnchanged("new team file", "deployment/full-anomalyd", "{.spec.template}", true, func() {
		upgradeRelease("full", allFeaturesArg, "--set=teams.web.scope.resource=web-*")
	})
	k.mustRun(t, "get", "servicemonitor/full-anomalyd", "prometheusrule/full-anomalyd", "configmap/full-anomalyd-dashboard")

	// The chart adopts an installation from deploy/k8s: the selectors and the volume templates are immutable.
	k.mustRun(t, "apply", "-k", filepath.Join(testenv.GetRoot(), "deploy/k8s/overlays/redis"))
	expectUnchanged("adoption", "statefulset/anomalyd-redis", "{.metadata.uid}", true, func() {
		upgradeRelease("anomalyd", "--take-ownership", "--force-conflicts", "--set=tokens.existingSecret=anomalyd-tokens,redis.existingSecret=anomalyd-redis")
	})
}
