package ranking

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/anomalyd/anomalyd/internal/topk"
)

// GetTop returns the fleet's list, highest first, with all that this pod has counted up to now.
func (b *Leaderboard) GetTop(ctx context.Context, q Query) ([]topk.Item, error) {
	own := b.outbox.snapshot()
	next := own.posts + 1 // the post that will carry what is pending
	fields := []string{formatListField(q.By, q.Window), b.outbox.formatSenderField()}
	for back := range min(next, recentPosts) {
		fields = append(fields, b.outbox.formatPostField(next-back))
	}
	// A read is atomic, so it finds each post that has been sent either in its field or in the list.
	values, err := readFields(ctx, b.store, fields...)
	if err != nil {
		return nil, err
	}
	var unaggregated [][]byte
	for _, value := range values[2:] {
		unaggregated = append(unaggregated, decodePost(value).tallies)
	}
	sent := decode[sender](values[1]).Posts
	if sent < own.posts {
		unaggregated = append(unaggregated, own.sealed)
	}
	if sent < next {
		unaggregated = append(unaggregated, own.pending)
	}
	listed, err := topk.DecodeItems(values[0])
	if err != nil {
		return nil, err
	}
	return q.truncate(addTallies(listed, q.By, unaggregated)), nil
}

// addTallies returns a list with further tallies counted in.
func addTallies(listed []topk.Item, by Measure, batches [][]byte) []topk.Item {
	indexes := make(map[string]int, len(listed))
	for i, item := range listed {
		indexes[item.Key] = i
	}
	for _, batch := range batches {
		for resource, counts := range tallies(batch) {
			if counts[by] == 0 {
				continue
			}
			i, ok := indexes[resource]
			if !ok {
				i, indexes[resource] = len(listed), len(listed)
				listed = append(listed, topk.Item{Key: resource})
			}
			listed[i].Count += min(counts[by], math.MaxUint32-listed[i].Count)
		}
	}
	slices.SortFunc(listed, topk.Compare)
	return listed
}

// getPublished returns the list as of the last aggregation, which is the same on every pod.
func (b *Leaderboard) getPublished(ctx context.Context, q Query) ([]topk.Item, error) {
	values, err := readFields(ctx, b.store, formatListField(q.By, q.Window))
	if err != nil {
		return nil, err
	}
	listed, err := topk.DecodeItems(values[0])
	return q.truncate(listed), err
}

// ListChange is a change in who is on a list.
type ListChange struct {
	Entered, Left []topk.Item
}

// Watch reports the list as it is, all of it as Entered, and then each change in who is on it,
// until ctx ends or report or the store fails.
func (b *Leaderboard) Watch(ctx context.Context, q Query, report func(ListChange) error) error {
	var before []topk.Item
	for first := true; ; first = false {
		changed := b.nextChange()
		after, err := b.getPublished(ctx, q)
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		if m := (ListChange{subtractItems(after, before), subtractItems(before, after)}); first || len(m.Entered)+len(m.Left) > 0 {
			if err := report(m); err != nil {
				return err
			}
		}
		before = after
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-changed:
		}
	}
}

// subtractItems returns the items whose keys are not among the others.
func subtractItems(items, others []topk.Item) []topk.Item {
	known := make(map[string]bool, len(others))
	for _, item := range others {
		known[item.Key] = true
	}
	return slices.DeleteFunc(slices.Clone(items), func(item topk.Item) bool { return known[item.Key] })
}
