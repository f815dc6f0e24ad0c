package client

import (
	"context"

	anomalydv1 "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
)

// CollectAlerts returns up to limit alerts as one page, or all if limit is 0. It sets request's paging fields.
func (c *Client) CollectAlerts(ctx context.Context, request *anomalydv1.ListAlertsRequest, limit int) (all *anomalydv1.ListAlertsResponse, isTruncated bool, err error) {
	all = &anomalydv1.ListAlertsResponse{}
	all.Alerts, isTruncated, err = collectPages(limit, func(token string) ([]*anomalydv1.Alert, string, error) {
		request.PageSize, request.PageToken = pageSize, token
		page, err := c.ListAlerts(ctx, request)
		all.Total = page.GetTotal()
		return page.GetAlerts(), page.GetNextPageToken(), err
	})
	return all, isTruncated, err
}
