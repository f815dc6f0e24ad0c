package auth

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"strings"
	"time"
)

// reloadInterval is how often the files are read. Kubernetes replaces them behind a link, which a watch would miss.
const reloadInterval = time.Second

// secrets are the active credentials.
type secrets struct {
	tokens []grant
	tls    *tls.Config
}

// grant keeps a digest, so that comparing takes the same time whatever a token's length.
type grant struct {
	digest [sha256.Size]byte
	role   Role
}

func (s *secrets) getRoles(token string) (roles Role) {
	digest := sha256.Sum256([]byte(token))
	for _, grant := range s.tokens {
		roles |= grant.role * Role(subtle.ConstantTimeCompare(digest[:], grant.digest[:]))
	}
	return roles
}

// files are by the flag that names them.
type files map[string]file

// file has no path in its errorText, in case a secret was given in place of one.
type file struct{ content, errorText string }

func getTokenFlag(role Role) string { return "--" + roleNames[role] + "-token" }

func (c *Config) readFiles() files {
	paths := map[string]string{"--tls-cert": c.CertFile, "--tls-key": c.KeyFile, "--tls-client-ca": c.ClientCAFile}
	for role, path := range c.TokenFiles {
		paths[getTokenFlag(role)+"-file"] = path
	}
	read := files{}
	for flag, path := range paths {
		if path == "" {
			continue
		}
		content, err := os.ReadFile(path)
		if failure, failed := errors.AsType[*fs.PathError](err); failed {
			read[flag] = file{errorText: failure.Err.Error()}
		} else {
			read[flag] = file{content: strings.TrimPrefix(string(content), "\uFEFF")}
		}
	}
	return read
}

func (c *Config) parseSecrets(read files) (_ *secrets, err error) {
	for flag, file := range read {
		if file.errorText != "" {
			return nil, fmt.Errorf("%s: %s", flag, file.errorText)
		}
	}
	s := &secrets{}
	for role := range roleNames {
		flag := getTokenFlag(role)
		for _, token := range c.Tokens[role] {
			if err := s.addToken(strings.TrimSpace(token), role); err != nil {
				return nil, fmt.Errorf("%s: %w", flag, err)
			}
		}
		for i, line := range strings.Split(read[flag+"-file"].content, "\n") {
			if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
				continue
			}
			if err := s.addToken(line, role); err != nil {
				return nil, fmt.Errorf("%s-file, line %d: %w", flag, i+1, err)
			}
		}
	}
	if c.CertFile != "" {
		s.tls, err = c.parseTLS(read)
	}
	return s, err
}

func (s *secrets) addToken(token string, role Role) error {
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("a token must be one word of printable ASCII")
	}
	s.tokens = append(s.tokens, grant{sha256.Sum256([]byte(token)), role})
	return nil
}

func (c *Config) parseTLS(read files) (*tls.Config, error) {
	pair, err := tls.X509KeyPair([]byte(read["--tls-cert"].content), []byte(read["--tls-key"].content))
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}}
	if c.ClientCAFile != "" {
		// The handshake admits a caller with no certificate, because kubelet's probes have none. The Guard denies its other requests.
		config.ClientAuth, config.ClientCAs = tls.VerifyClientCertIfGiven, x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM([]byte(read["--tls-client-ca"].content)) {
			return nil, errors.New("--tls-client-ca: the file holds no PEM certificate")
		}
	}
	return config, nil
}

// Reload follows the token and certificate files until ctx ends. A change counts once it has been read
// twice: a half-written file would reject senders, and Prometheus drops what gets a 401.
func (g *Guard) Reload(ctx context.Context) {
	applied, previous := g.initialFiles, g.initialFiles
	for poll := time.Tick(reloadInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-poll:
		}
		current := g.config.readFiles()
		if maps.Equal(current, previous) && !maps.Equal(current, applied) {
			applied = current
			if loaded, err := g.config.parseSecrets(current); err != nil {
				g.reloaded.Set(0)
				slog.Error("the old tokens and certificates stay in force", "error", err)
			} else {
				g.secrets.Store(loaded)
				g.reloaded.Set(1)
				slog.Info("credentials reloaded", "tokens", len(loaded.tokens))
			}
		}
		previous = current
	}
}
