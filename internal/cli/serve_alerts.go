package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/anomalyd/anomalyd/internal/alerting"
	"github.com/anomalyd/anomalyd/internal/alerting/alertmanager"
	"github.com/anomalyd/anomalyd/internal/alerting/maintenance"
	"github.com/anomalyd/anomalyd/internal/rules"
	"github.com/anomalyd/anomalyd/internal/series"
	"github.com/anomalyd/anomalyd/internal/transport/grpcapi"
	"github.com/anomalyd/anomalyd/internal/units"
)

type alertFlags struct {
	AlertmanagerURL        []string `name:"alertmanager-url" group:"Alerts" placeholder:"URL" help:"Alertmanager that gets the alerts of series whose rule has notify. Repeat it for each instance."`
	AlertmanagerURLFile    string   `name:"alertmanager-url-file" group:"Alerts" placeholder:"FILE" help:"File that holds such URLs, one a line."`
	AlertmanagerHeader     []string `group:"Alerts" placeholder:"'NAME: VALUE'" sep:"none" help:"An HTTP header for Alertmanager, such as X-Scope-OrgID. Can be repeated."`
	AlertmanagerHeaderFile string   `group:"Alerts" placeholder:"FILE" help:"File that holds further headers, such as Authorization, one a line. It is read for each request."`
	ExternalURL            string   `name:"external-url" group:"Alerts" placeholder:"URL" help:"The address of the web page, for the link in each alert (default: from --http-listen)."`

	AlertHistoryRetention time.Duration `group:"Alerts" default:"30d" placeholder:"DURATION" help:"How long resolved alerts are kept (default: ${default})."`
	AlertHistoryMaxBytes  int           `group:"Alerts" default:"33554432" placeholder:"N" help:"The oldest resolved alerts are dropped beyond this size, of about 300 bytes each (default: 32 MiB)."`
}

// alertingParts is what wireAlerts shares with later wiring.
type alertingParts struct {
	// sender is nil if no Alertmanager is configured.
	sender      *alertmanager.Sender
	externalURL string
	// isSourceDown, unless nil, is alerting.Config.IsSourceDown. It must be set before the jobs start.
	isSourceDown func(ctx context.Context, key series.Key) (bool, error)
}

func (c *serveCmd) wireAlerts(p *pod) (err error) {
	calendar := maintenance.New(p.store)
	config := alerting.Config{
		Store: p.store, Engine: p.engine, Registry: p.registry, StateTTL: c.StateTTL,
		History: alerting.HistoryLimits{Retention: c.AlertHistoryRetention, MaxBytes: c.AlertHistoryMaxBytes},
		IsSuppressed: func(ctx context.Context, key series.Key, timeMs int64) (bool, error) {
			probe := []series.Point{{Key: key, Sample: series.Sample{TimeMs: timeMs, Maintenance: p.engine.GetRules().GetMaintenance(&key, timeMs)}}}
			err := calendar.Apply(ctx, probe)
			return probe[0].Maintenance&series.NoAlert != 0, err
		},
		IsSourceDown: func(ctx context.Context, key series.Key) (bool, error) {
			if p.isSourceDown == nil {
				return false, nil
			}
			return p.isSourceDown(ctx, key)
		},
	}
	if c.Demo {
		config.History = alerting.DefaultHistoryLimits()
	}
	urls, err := c.readAlertmanagerURLs()
	if err != nil {
		return err
	}
	if _, err := c.readAlertmanagerHeaders(); err != nil {
		return err
	}
	if p.externalURL, err = c.getExternalURL(); err != nil {
		return err
	}
	if len(urls) > 0 {
		// Following a redirect would turn the POST into a GET, whose success delivers nothing.
		client := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
		p.sender = alertmanager.New(alertmanager.Config{
			URLs: urls, ReadHeaders: c.readAlertmanagerHeaders, ExternalURL: p.externalURL, Client: client, Store: p.store, Registry: p.registry,
		})
		config.Notifier, p.jobs = p.sender, append(p.jobs, p.sender.Run)
	}
	tracker := alerting.New(config)
	p.engine.Hooks.Maintenance = calendar.Apply
	p.api.AlertService = grpcapi.AlertService{Alerts: tracker, Calendar: calendar, Sender: p.sender}
	p.jobs = append(p.jobs, calendar.Run, tracker.Run)
	return nil
}

// checkAlertFlags opens no file.
func (f *alertFlags) checkAlertFlags() error {
	if f.AlertHistoryMaxBytes < 0 {
		return fmt.Errorf("--alert-history-max-bytes is %d, and must not be negative", f.AlertHistoryMaxBytes)
	}
	_, err := (&alertFlags{AlertmanagerHeader: f.AlertmanagerHeader}).readAlertmanagerHeaders()
	return err
}

// readAlertmanagerHeaders lets a header in the file replace one of the same name in the flag.
func (f *alertFlags) readAlertmanagerHeaders() (http.Header, error) {
	headers, err := units.ParseHeaders(f.AlertmanagerHeader)
	if err != nil {
		return nil, fmt.Errorf("--alertmanager-header: %w", err)
	}
	if f.AlertmanagerHeaderFile == "" {
		return headers, nil
	}
	lines, readErr := units.ReadEntries(f.AlertmanagerHeaderFile, "header")
	fileHeaders, parseErr := units.ParseHeaders(lines)
	if err := cmp.Or(readErr, parseErr); err != nil {
		return nil, fmt.Errorf("--alertmanager-header-file: %w", err)
	}
	maps.Copy(headers, fileHeaders)
	return headers, nil
}

func (f *alertFlags) readAlertmanagerURLs() ([]*url.URL, error) {
	if f.AlertmanagerURLFile == "" {
		return parseAlertmanagerURLs("--alertmanager-url", f.AlertmanagerURL)
	}
	texts, err := units.ReadEntries(f.AlertmanagerURLFile, "URL")
	if err != nil {
		return nil, fmt.Errorf("--alertmanager-url-file: %w", err)
	}
	return parseAlertmanagerURLs("--alertmanager-url-file", texts)
}

func parseAlertmanagerURLs(flag string, texts []string) (urls []*url.URL, err error) {
	urls = make([]*url.URL, len(texts))
	for i, text := range texts {
		if urls[i], err = alertmanager.ParseURL(text); err != nil {
			return nil, fmt.Errorf("%s: URL %d: %w", flag, i+1, err)
		}
	}
	return urls, nil
}

// findMissingAlertmanagerWarning returns a warning if a rule notifies and no Alertmanager is configured.
func (f *alertFlags) findMissingAlertmanagerWarning(set *rules.Set) string {
	if !set.HasNotifications() || len(f.AlertmanagerURL) > 0 || f.AlertmanagerURLFile != "" {
		return ""
	}
	return "a rule has notify: true, but its alerts are sent nowhere unless serve has an alertmanager-url"
}

func (c *serveCmd) getExternalURL() (string, error) {
	if c.ExternalURL == "" {
		host, port, _ := net.SplitHostPort(c.HTTPListen) // Validate reports a bad address
		if host == "" || net.ParseIP(host).IsUnspecified() {
			host, _ = os.Hostname()
		}
		return "http://" + net.JoinHostPort(host, port), nil
	}
	parsed, err := units.ParseURL(c.ExternalURL)
	if err != nil || parsed.User != nil || strings.ContainsAny(c.ExternalURL, "?#") {
		return "", errors.New("--external-url must be http://HOST or https://HOST, with a path at most")
	}
	return strings.TrimRight(parsed.String(), "/"), nil
}
