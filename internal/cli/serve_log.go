package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"github.com/redis/go-redis/v9"
)

type logFlags struct {
	LogLevel  slog.Level `group:"Logs" default:"info" placeholder:"LEVEL" help:"debug, info, warn or error (default: ${default})."`
	LogFormat string     `group:"Logs" default:"text" enum:"text,json" placeholder:"FORMAT" help:"text or json (default: ${default})."`
}

func (f *logFlags) startLogging(out io.Writer) {
	options := &slog.HandlerOptions{Level: f.LogLevel}
	var handler slog.Handler = slog.NewTextHandler(out, options)
	if f.LogFormat == "json" {
		handler = slog.NewJSONHandler(out, options)
	}
	slog.SetDefault(slog.New(handler))
}

// redisLog keeps the Redis client from printing a line for each failed dial. The failed call reports the cause.
type redisLog struct{}

func (redisLog) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, fmt.Sprintf(format, args...))
}

func init() {
	redis.SetLogger(redisLog{})
}
