// Package httproutes maps the unary calls of AnomalyService to HTTP, for the transcoder and the OpenAPI generator.
// It imports no generated code, so that the generator builds without any.
package httproutes

import (
	"net/http"

	"google.golang.org/genproto/googleapis/api/annotations"
)

// Route is the HTTP form of the method Call. Body is "*" for the whole request, the name of one of its fields, or "".
type Route struct{ Call, Method, Path, Body string }

// All holds one route for each unary call.
var All = []Route{
	{"Evaluate", http.MethodPost, "/v1/evaluate", "*"},
	{"ImportHistory", http.MethodPost, "/v1/series/import", "*"},
	{"GetOverview", http.MethodGet, "/v1/overview", ""},
	{"ListResources", http.MethodGet, "/v1/resources", ""},
	{"ListSeries", http.MethodGet, "/v1/series", ""},
	{"GetSeries", http.MethodGet, "/v1/series/state", ""},
	{"GetHistory", http.MethodGet, "/v1/series/history", ""},
	{"Forecast", http.MethodGet, "/v1/series/forecast", ""},
	{"AcceptLevel", http.MethodPost, "/v1/series/accept", "*"},
	{"DeleteSeries", http.MethodDelete, "/v1/series", ""},
	{"ListAlerts", http.MethodGet, "/v1/alerts", ""},
	{"ListAlertmanagers", http.MethodGet, "/v1/alertmanagers", ""},
	{"ListIncidents", http.MethodGet, "/v1/incidents", ""},
	{"GetIncident", http.MethodGet, "/v1/incidents/{id}", ""},
	{"ListSuspects", http.MethodGet, "/v1/suspects", ""},
	{"ListQueries", http.MethodGet, "/v1/queries", ""},
	{"CreateFeedback", http.MethodPost, "/v1/series/feedback", "*"},
	{"ListFeedback", http.MethodGet, "/v1/series/feedback", ""},
	{"DeleteFeedback", http.MethodDelete, "/v1/series/feedback", ""},
	{"CreateMaintenanceWindow", http.MethodPost, "/v1/maintenance-windows", "window"},
	{"ListMaintenanceWindows", http.MethodGet, "/v1/maintenance-windows", ""},
	{"DeleteMaintenanceWindow", http.MethodDelete, "/v1/maintenance-windows/{id}", ""},
	{"TopResources", http.MethodGet, "/v1/top-resources", ""},
}

// NewRule returns the route as a google.api.http rule of the service with the full name service.
func (r Route) NewRule(service string) *annotations.HttpRule {
	rule := &annotations.HttpRule{Selector: service + "." + r.Call, Body: r.Body}
	switch r.Method {
	case http.MethodGet:
		rule.Pattern = &annotations.HttpRule_Get{Get: r.Path}
	case http.MethodPost:
		rule.Pattern = &annotations.HttpRule_Post{Post: r.Path}
	case http.MethodDelete:
		rule.Pattern = &annotations.HttpRule_Delete{Delete: r.Path}
	}
	return rule
}
