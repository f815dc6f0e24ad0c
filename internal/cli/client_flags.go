package cli

import (
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/anomalyd/anomalyd/internal/cli/client"
	"github.com/anomalyd/anomalyd/internal/cli/report"
)

// clientFlags are those of every command that calls a running service.
type clientFlags struct {
	Server     string `short:"s" default:"127.0.0.1:7460" placeholder:"HOST:PORT" help:"The service's gRPC address (default: ${default})."`
	TLS        bool   `name:"tls" help:"Connect with TLS. Any of the next three implies it."`
	CAFile     string `name:"ca-file" placeholder:"FILE" help:"Certificate authorities to trust in place of the system's."`
	ClientCert string `placeholder:"FILE" help:"The client certificate for mutual TLS."`
	ClientKey  string `placeholder:"FILE" help:"Its private key."`
	Token      string `help:"A bearer token. Other users can see a command line: prefer ANOMALYD_TOKEN or --token-file."`
	TokenFile  string `placeholder:"FILE" help:"A file that holds the token."`
}

// runWithClient runs callback with a client of the service.
func (f *clientFlags) runWithClient(callback func(*client.Client) error) error {
	service, err := client.Dial(client.Options{
		Address: f.Server, TLS: f.TLS, CAFile: f.CAFile, CertFile: f.ClientCert, KeyFile: f.ClientKey, Token: f.Token, TokenFile: f.TokenFile,
	})
	if err != nil {
		return err
	}
	defer service.Close()
	return callback(service)
}

// printJSON prints a message on one line, as the HTTP API would give it.
func printJSON(out io.Writer, message proto.Message) error {
	text, err := protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(message)
	if err == nil {
		_, err = fmt.Fprintf(out, "%s\n", report.EscapeJSON(text))
	}
	return err
}

func (c *console) warnIfTruncated(isTruncated bool, limit uint) {
	if isTruncated {
		fmt.Fprintf(c.err, "anomalyd: there are more than these %d; --limit 0 lists all\n", limit)
	}
}
