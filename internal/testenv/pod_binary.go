package testenv

// StartPodBinary is StartPod for the anomalyd at path, such as an earlier release.
func StartPodBinary(t T, path string, args ...string) *Pod {
	t.Helper()
	p := &Pod{GRPCAddress: FindFreeAddress(t), HTTPAddress: FindFreeAddress(t)}
	p.URL = "http://" + p.HTTPAddress
	p.Process = Start(t, path, append([]string{"serve", "--grpc-listen", p.GRPCAddress, "--http-listen", p.HTTPAddress}, args...)...)
	p.awaitReady()
	return p
}
