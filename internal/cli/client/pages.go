package client

import (
	"context"

	anomalydv1 "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
)

// pageSize is the maximum that the service allows.
const pageSize = 1000

// Series returns the series of a resource, or for "" of all, whose names have each word of the query.
// isTruncated reports that there are more than limit.
func (c *Client) Series(ctx context.Context, resource, query string, limit int) (list []*anomalydv1.Series, isTruncated bool, err error) {
	return collectPages(limit, func(token string) ([]*anomalydv1.Series, string, error) {
		page, err := c.ListSeries(ctx, &anomalydv1.ListSeriesRequest{Resource: resource, Query: query, PageSize: pageSize, PageToken: token})
		return page.GetSeries(), page.GetNextPageToken(), err
	})
}

// collectPages reads pages until there are over limit items. A limit of 0 is none.
func collectPages[T any](limit int, page func(token string) (items []T, next string, err error)) (all []T, isTruncated bool, err error) {
	for token := ""; ; {
		items, next, err := page(token)
		all, token = append(all, items...), next
		if limit > 0 && len(all) > limit {
			return all[:limit], true, err
		}
		if err != nil || next == "" {
			return all, false, err
		}
	}
}
