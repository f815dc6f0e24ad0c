package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/testenv"
)

// accessIdentity is a self-signed certificate, which serves as server, client and authority.
type accessIdentity struct {
	certPEM, keyPEM string
	pair            tls.Certificate
	pool            *x509.CertPool
}

func newAccessIdentity(t *testing.T) accessIdentity {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true}
	template.Subject.CommonName = "test"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		t.Fatal(err)
	}
	key, _ := x509.MarshalPKCS8PrivateKey(private)
	id := accessIdentity{
		certPEM: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})),
		keyPEM:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		pair:    tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: private},
		pool:    x509.NewCertPool(),
	}
	id.pool.AppendCertsFromPEM([]byte(id.certPEM))
	return id
}

func TestMutualTLSAndItsReload(t *testing.T) {
	t.Parallel()
	dir, grpcAddress, httpAddress := t.TempDir(), testenv.FindFreeAddress(t), testenv.FindFreeAddress(t)
	cert, key, ca := filepath.Join(dir, "cert"), filepath.Join(dir, "key"), filepath.Join(dir, "ca")
	install := func() (server, client accessIdentity) {
		server, client = newAccessIdentity(t), newAccessIdentity(t)
		accessFile(t, cert, server.certPEM)
		accessFile(t, key, server.keyPEM)
		accessFile(t, ca, client.certPEM)
		return server, client
	}
	server, client := install()
	testenv.Start(t, testenv.BuildBinary(t), "serve", "--grpc-listen", grpcAddress, "--http-listen", httpAddress, "--tls-cert", cert, "--tls-key", key, "--tls-client-ca", ca)

	// expect waits for the outcomes of a probe, a JSON call and a gRPC call. A failed handshake is 0.
	expect := func(name string, config *tls.Config, probe, json int, call codes.Code) {
		t.Helper()
		testenv.WaitUntil(t, name, func() error {
			web := &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
			gotProbe, _ := accessRequest(t, web, "GET", "https://"+httpAddress+"/readyz", "")
			actualJSON, body := accessRequest(t, web, "POST", "https://"+httpAddress+"/v1/evaluate", accessBatch)
			connection, err := grpc.NewClient(grpcAddress, grpc.WithTransportCredentials(credentials.NewTLS(config)))
			if err != nil {
				return err
			}
			defer connection.Close()
			if gotCall := accessCall(t, connection, pb.AnomalyService_Evaluate_FullMethodName, ""); gotProbe != probe || actualJSON != json || gotCall != call {
				return fmt.Errorf("probe %d, JSON %d (%s), gRPC %v", gotProbe, actualJSON, body, gotCall)
			}
			return nil
		})
	}
	as := func(id accessIdentity) *tls.Config {
		return &tls.Config{RootCAs: server.pool, Certificates: []tls.Certificate{id.pair}, ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	}
	old := as(client)
	expect("a known client", old, 200, 200, codes.OK)
	expect("kubelet", &tls.Config{InsecureSkipVerify: true}, 200, 401, codes.Unauthenticated)
	expect("a stranger", as(newAccessIdentity(t)), 0, 0, codes.Unavailable)

	server, client = install()
	expect("the new client", as(client), 200, 200, codes.OK)
	old.InsecureSkipVerify = true
	expect("the old client, resuming its session", old, 0, 0, codes.Unavailable)
}
