// Package auth decides who may do what: bearer tokens, client certificates, and the browser's other sites.
package auth

import (
	"strings"

	"google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	reflectionv1alpha "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"

	pb "github.com/anomalyd/anomalyd/gen/anomalyd/v1"
)

// Role is what a token is for. Several together mean any one of them.
type Role uint8

// The roles. Admin may also write and read.
const (
	Write Role = 1 << iota
	Read
	Admin

	anyRole = Write | Read | Admin
	// public needs no credential.
	public Role = 1 << 7
)

var roleNames = map[Role]string{Write: "write", Read: "read", Admin: "admin"}

// JSONRoutes is the pattern of the JSON API. Each of its calls is checked again, as the gRPC method that it becomes.
const JSONRoutes = "/v1/"

// policy is by gRPC method, or by the path of an HTTP pattern. What is not listed is for Admin alone.
var policy = map[string]Role{
	"/healthz": public,
	"/readyz":  public,
	"/{$}":     public,
	"/static/": public,

	"/openapi.yaml": public,

	grpc_health_v1.Health_Check_FullMethodName: public,
	grpc_health_v1.Health_List_FullMethodName:  public,
	grpc_health_v1.Health_Watch_FullMethodName: public,

	JSONRoutes: anyRole,
	reflectionv1.ServerReflection_ServerReflectionInfo_FullMethodName:      anyRole,
	reflectionv1alpha.ServerReflection_ServerReflectionInfo_FullMethodName: anyRole,

	"/api/v1/write": Write,
	"/v1/evaluate":  Write,
	"/v1/metrics":   Write,
	"/opentelemetry.proto.collector.metrics.v1.MetricsService/Export": Write,

	pb.AnomalyService_Evaluate_FullMethodName:       Write,
	pb.AnomalyService_EvaluateStream_FullMethodName: Write,
	pb.AnomalyService_ImportHistory_FullMethodName:  Write,

	"/metrics": Read, // it names resources

	pb.AnomalyService_GetOverview_FullMethodName:            Read,
	pb.AnomalyService_ListResources_FullMethodName:          Read,
	pb.AnomalyService_ListSeries_FullMethodName:             Read,
	pb.AnomalyService_GetSeries_FullMethodName:              Read,
	pb.AnomalyService_GetHistory_FullMethodName:             Read,
	pb.AnomalyService_Forecast_FullMethodName:               Read,
	pb.AnomalyService_ListAlerts_FullMethodName:             Read,
	pb.AnomalyService_WatchAlerts_FullMethodName:            Read,
	pb.AnomalyService_ListMaintenanceWindows_FullMethodName: Read,
	pb.AnomalyService_ListAlertmanagers_FullMethodName:      Read,
	pb.AnomalyService_ListIncidents_FullMethodName:          Read,
	pb.AnomalyService_GetIncident_FullMethodName:            Read,
	pb.AnomalyService_ListSuspects_FullMethodName:           Read,
	pb.AnomalyService_ListQueries_FullMethodName:            Read,
	pb.AnomalyService_ListFeedback_FullMethodName:           Read,
	pb.AnomalyService_TopResources_FullMethodName:           Read,
	pb.AnomalyService_WatchTopResources_FullMethodName:      Read,
}

// getAllowedRoles returns the roles that may use a gRPC method or an HTTP pattern.
func getAllowedRoles(target string) Role {
	return policy[target[strings.IndexByte(target, ' ')+1:]] | Admin
}

// NeedsCredentials is false for a probe, a static file, and the empty pattern, whose answer is 404 or 405.
func NeedsCredentials(target string) bool {
	return target != "" && getAllowedRoles(target)&public == 0
}
