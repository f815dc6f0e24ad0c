package client

import (
	"context"

	anomalydv1 "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
)

// CollectIncidents returns up to limit incidents, or all if limit is 0. sinceMs may be nil.
func (c *Client) CollectIncidents(ctx context.Context, sinceMs *int64, limit int) (incidents []*anomalydv1.Incident, isTruncated bool, err error) {
	return collectPages(limit, func(token string) ([]*anomalydv1.Incident, string, error) {
		response, err := c.ListIncidents(ctx, &anomalydv1.ListIncidentsRequest{SinceMs: sinceMs, PageToken: token})
		return response.GetIncidents(), response.GetNextPageToken(), err
	})
}
