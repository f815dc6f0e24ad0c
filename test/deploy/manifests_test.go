//go:build deploy

// Package deploy tests the Helm chart and deploy/k8s on the real programs that can run without a container runtime.
package deploy

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/anomalyd/anomalyd/internal/testenv"
)

// crdTemplate takes a kind and its plural. It replaces the Prometheus Operator's CRDs, and validates no field.
const crdTemplate = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]s}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func writeFile(t *testing.T, dir, name, content string) string {
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

type kubectl func(args ...string) (string, error)

func (k kubectl) mustRun(t *testing.T, args ...string) string {
	t.Helper()
	output, err := k(args...)
	if err != nil {
		t.Fatal(err)
	}
	return output
}

// startControlPlane runs etcd, kube-apiserver and the controllers that make pods. With no kubelet, those stay pending.
// The namespace anomalyd enforces the restricted profile.
func startControlPlane(t *testing.T) (k kubectl, kubeconfig string) {
	dir, token := t.TempDir(), rand.Text()
	key, _ := rsa.GenerateKey(rand.Reader, 2048)
	keyFile := writeFile(t, dir, "accounts.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	etcd, peer, api := "http://"+testenv.FindFreeAddress(t), "http://"+testenv.FindFreeAddress(t), testenv.FindFreeAddress(t)
	host, port, _ := net.SplitHostPort(api)
	testenv.Start(t, testenv.FindProgram(t, "etcd"), "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)
	testenv.Start(t, testenv.FindProgram(t, "kube-apiserver"), "--etcd-servers", etcd, "--cert-dir", dir,
		"--bind-address", host, "--advertise-address", host, "--secure-port", port, "--endpoint-reconciler-type=none",
		"--token-auth-file", writeFile(t, dir, "tokens.csv", token+",admin,admin,system:masters\n"), "--authorization-mode=RBAC",
		"--service-cluster-ip-range=127.96.0.0/24", "--service-account-issuer=https://localhost", "--disable-admission-plugins=ServiceAccount",
		"--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile)
	config := writeFile(t, dir, "kubeconfig", fmt.Sprintf(`
current-context: test
contexts: [{name: test, context: {cluster: test, user: test, namespace: anomalyd}}]
clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: apiserver.crt}}]
users: [{name: test, user: {token: %s}}]`, api, token))

	program := testenv.FindProgram(t, "kubectl")
	run := func(args ...string) (string, error) {
		output, err := exec.Command(program, append([]string{"--kubeconfig", config, "--cache-dir", dir, "--warnings-as-errors"}, args...)...).CombinedOutput()
		if err != nil {
			err = fmt.Errorf("kubectl %v: %w\n%s", args, err, output)
		}
		return string(output), err
	}
	testenv.WaitUntil(t, "kube-apiserver", func() error {
		_, err := run("get", "--raw", "/readyz")
		return err
	})
	testenv.Start(t, testenv.FindProgram(t, "kube-controller-manager"), "--kubeconfig", config, "--secure-port=0", "--leader-elect=false",
		"--controllers=deployment,replicaset,statefulset,garbagecollector")
	k = run
	k.mustRun(t, "create", "namespace", "anomalyd")
	k.mustRun(t, "label", "namespace", "anomalyd", "pod-security.kubernetes.io/enforce=restricted", "pod-security.kubernetes.io/warn=restricted")
	for kind, plural := range map[string]string{"ServiceMonitor": "servicemonitors", "PrometheusRule": "prometheusrules"} {
		k.mustRun(t, "apply", "-f", writeFile(t, dir, "crd.yaml", fmt.Sprintf(crdTemplate, kind, plural)))
		k.mustRun(t, "wait", "--for=condition=established", "crd/"+plural+".monitoring.coreos.com")
	}
	return k, config
}

func TestOverlaysMakePodsUnderTheRestrictedProfile(t *testing.T) {
	k, _ := startControlPlane(t)
	for overlay, redisPods := range map[string]int{"own-redis": 0, "redis": 1, "redis-cluster": 6} {
		t.Run(overlay, func(t *testing.T) {
			dir := t.TempDir()
			k8s, _ := filepath.Rel(dir, filepath.Join(testenv.GetRoot(), "deploy", "k8s"))
			k.mustRun(t, "apply", "--dry-run=server", "-k", filepath.Join(dir, k8s, "overlays", overlay))
			writeFile(t, dir, "kustomization.yaml", fmt.Sprintf(`
namespace: anomalyd
resources: [%s/overlays/%s]
components: [%[1]s/components/tls, %[1]s/components/service-monitor]
images: [{name: anomalyd, newName: registry.example/anomalyd, newTag: v1}]`, k8s, overlay))
			k.mustRun(t, "apply", "-k", dir)
			defer k.mustRun(t, "delete", "--cascade=foreground", "-k", dir)

			testenv.WaitUntil(t, "the pods", func() error {
				images := k.mustRun(t, "get", "pods", "-o", "jsonpath={.items[*].spec.containers[*].image}")
				if strings.Count(images, "registry.example/anomalyd:v1") != 1 || strings.Count(images, "/redis:") != redisPods {
					return fmt.Errorf("their images are %q", images)
				}
				return nil
			})
			for name := range strings.FieldsSeq(k.mustRun(t, "get", "pods", "-o", "jsonpath={.items[*].spec.volumes[*].configMap.name}")) {
				k.mustRun(t, "get", "configmap", name)
			}
			// Kubernetes fills in $(NAME) only from the variables above it.
			env := k.mustRun(t, "get", "deployment", "anomalyd", "-o", "jsonpath={.spec.template.spec.containers[0].env[*].name}")
			if redisPods > 0 && !strings.Contains(env, "REDIS_PASSWORD ANOMALYD_REDIS_URL") {
				t.Errorf("the variables are in the order %q", env)
			}
		})
	}
}
