package grpcapi

import (
	"context"

	"google.golang.org/grpc"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
	"github.com/anomalyd/anomalyd/internal/ranking"
	"github.com/anomalyd/anomalyd/internal/topk"
)

// RankingService has the calls about top resources.
type RankingService struct {
	Leaderboard *ranking.Leaderboard
}

// TopResources implements the call.
func (s *RankingService) TopResources(ctx context.Context, request *pb.TopResourcesRequest) (*pb.TopResourcesResponse, error) {
	query, err := ranking.ParseQuery(request.K, request.By, request.Window)
	if err != nil {
		return nil, ConvertToStatus(err)
	}
	items, err := s.Leaderboard.GetTop(ctx, query)
	if err != nil {
		return nil, ConvertToStatus(err)
	}
	return &pb.TopResourcesResponse{Resources: rankedResources(items)}, nil
}

// WatchTopResources implements the call.
func (s *RankingService) WatchTopResources(request *pb.WatchTopResourcesRequest, stream grpc.ServerStreamingServer[pb.WatchTopResourcesResponse]) error {
	query, err := ranking.ParseQuery(request.K, request.By, request.Window)
	if err != nil {
		return ConvertToStatus(err)
	}
	return ConvertToStatus(s.Leaderboard.Watch(stream.Context(), query, func(m ranking.ListChange) error {
		response := &pb.WatchTopResourcesResponse{Entered: rankedResources(m.Entered)}
		for _, item := range m.Left {
			response.Left = append(response.Left, item.Key)
		}
		return stream.Send(response)
	}))
}

func rankedResources(items []topk.Item) []*pb.RankedResource {
	resources := make([]*pb.RankedResource, len(items))
	for i, item := range items {
		resources[i] = &pb.RankedResource{Resource: item.Key, Count: item.Count}
	}
	return resources
}
