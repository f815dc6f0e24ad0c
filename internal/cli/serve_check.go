package cli

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/alecthomas/kong"

	"github.com/anomalyd/anomalyd/internal/config"
)

// Validate finds all that is wrong with the settings themselves, so that check-config does too.
// It opens no file that they name, since those may exist only where the service runs.
func (c *serveCmd) Validate(command *kong.Context) error {
	switch {
	case c.StateTTL < time.Second:
		return errors.New("--state-ttl must be at least 1s")
	case c.MaxConnectionAge < time.Second:
		return errors.New("--max-connection-age must be at least 1s")
	case c.MaxSeries < 1 || c.MaxSeriesPerResource < 1:
		return errors.New("--max-series and --max-series-per-resource must be at least 1")
	case c.AlertmanagerURLFile != "" && len(c.AlertmanagerURL) > 0:
		return errors.New("give --alertmanager-url or --alertmanager-url-file, not both")
	}
	mapping, mappingErr := c.buildMapping()
	_, writeBackErr := c.writeBackConfig(mapping)
	_, alertmanagerErr := parseAlertmanagerURLs("--alertmanager-url", c.AlertmanagerURL)
	_, externalErr := c.getExternalURL()
	return cmp.Or(config.CheckEnvironment(command), checkAddress("--grpc-listen", c.GRPCListen), checkAddress("--http-listen", c.HTTPListen),
		c.checkRedis(), mappingErr, writeBackErr, alertmanagerErr, externalErr, c.checkAlertFlags())
}

func checkAddress(flag, address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = net.LookupPort("tcp", port)
	}
	if err != nil {
		return fmt.Errorf("%s: %q is not HOST:PORT, such as 127.0.0.1:8080, or :8080 for every address", flag, address)
	}
	return nil
}

func (f *redisFlags) checkRedis() error {
	if f.RedisURL == "" {
		return nil
	}
	redis, err := f.openRedis() // which connects only once it is used
	if err != nil {
		return err
	}
	return redis.Close()
}
