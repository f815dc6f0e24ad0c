package testenv

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

// build is cheap when the binary is current, and replaces it by renaming when it is not,
// so the tests of several packages can share one.
var build = sync.OnceValues(func() (string, error) {
	path := filepath.Join(GetRoot(), "bin", "test", "anomalyd")
	command := exec.Command("go", "build", "-o", path, "./cmd/anomalyd")
	command.Dir = GetRoot()
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return path, nil
})

// BuildBinary returns the path of anomalyd, built from this checkout.
func BuildBinary(t T) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatalf("build anomalyd: %v", err)
	}
	return path
}

// Pod is a running `anomalyd serve`.
type Pod struct {
	*Process
	GRPCAddress string
	HTTPAddress string
	// URL is the HTTP address with its scheme.
	URL string
}

// StartPod runs `anomalyd serve` with further flags, in a folder of its own, and waits until it is ready.
func StartPod(t T, args ...string) *Pod {
	t.Helper()
	p := &Pod{GRPCAddress: FindFreeAddress(t), HTTPAddress: FindFreeAddress(t)}
	p.URL = "http://" + p.HTTPAddress
	p.Process = Start(t, BuildBinary(t), append([]string{"serve", "--grpc-listen", p.GRPCAddress, "--http-listen", p.HTTPAddress}, args...)...)
	p.awaitReady()
	return p
}

// Restart runs the pod again on the same ports and folder, and waits until it is ready.
func (p *Pod) Restart() {
	p.Process.Restart()
	p.awaitReady()
}

func (p *Pod) awaitReady() {
	p.waitUntilReady(func() error {
		response, err := http.Get(p.URL + "/readyz")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("/readyz: %s", response.Status)
		}
		return nil
	})
}

// Dial returns a connection to the pod's gRPC port.
func (p *Pod) Dial(options ...grpc.DialOption) *grpc.ClientConn {
	p.t.Helper()
	const maxReplyBytes = 64 << 20
	connection, err := grpc.NewClient(p.GRPCAddress, append([]grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxReplyBytes)),
	}, options...)...)
	if err != nil {
		p.t.Fatalf("dial %s: %v", p.GRPCAddress, err)
	}
	p.t.Cleanup(func() { connection.Close() })
	return connection
}
