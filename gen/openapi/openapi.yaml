# Generated with protoc-gen-openapi
# https://github.com/google/gnostic/tree/master/cmd/protoc-gen-openapi

openapi: 3.0.3
info:
    title: anomalyd
    description: |-
        AnomalyService evaluates metric points, and answers questions about what it has learned.
         Any pod answers any call. A series is a resource, a metric and optional labels.
         Times are Unix milliseconds.

         Each unary call is also JSON over HTTP, at the route named in its comment. GET and DELETE take
         the request's fields as query parameters.

         UNAVAILABLE always means that the same request can be sent again, to any pod.
    version: v1
paths:
    /v1/alertmanagers:
        get:
            tags:
                - AnomalyService
            description: |-
                ListAlertmanagers gives the state of delivery to each Alertmanager.

                 GET /v1/alertmanagers
            operationId: AnomalyService_ListAlertmanagers
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/ListAlertmanagersResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
    /v1/alerts:
        get:
            tags:
                - AnomalyService
            description: |-
                ListAlerts lists the alerts that are firing.

                 GET /v1/alerts
            operationId: AnomalyService_ListAlerts
            parameters:
                - name: resource
                  in: query
                  description: A name, or a pattern as in a rule's match.
                  schema:
                    type: string
                - name: pageSize
                  in: query
                  description: 100 by default, and at most 1,000.
                  schema:
                    type: integer
                    format: uint32
                - name: pageToken
                  in: query
                  schema:
                    type: string
                - name: sinceMs
                  in: query
                  description: Also the alerts that ended at this time or later, in the points' own time.
                  schema:
                    type: string
                - name: untilMs
                  in: query
                  description: Only the alerts that opened before this time.
                  schema:
                    type: string
                - name: metric
                  in: query
                  description: A name or a pattern.
                  schema:
                    type: string
                - name: label
                  in: query
                  description: Each is NAME=PATTERN.
                  schema:
                    type: array
                    items:
                        type: string
                - name: seriesId
                  in: query
                  description: Only the series that has this id. resource is then a name.
                  schema:
                    type: string
                - name: exact
                  in: query
                  description: resource and metric are names, not patterns.
                  schema:
                    type: boolean
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/ListAlertsResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
    /v1/evaluate:
        post:
            tags:
                - AnomalyService
            description: |-
                Evaluate scores a batch of points and learns from them. It answers once the state is written.

                 A series takes its points in the order in which they arrive, so keep one batch in flight
                 per series. Sending a batch again changes nothing. A bad point gets the status "invalid",
                 and the rest of its batch goes on.

                 POST /v1/evaluate
            operationId: AnomalyService_Evaluate
            requestBody:
                content:
                    application/json:
                        schema:
                            $ref: '#/components/schemas/EvaluateRequest'
                required: true
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/EvaluateResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
    /v1/incidents:
        get:
            tags:
                - AnomalyService
            description: |-
                ListIncidents lists the open incidents and, with since_ms, those that have ended.

                 GET /v1/incidents
            operationId: AnomalyService_ListIncidents
            parameters:
                - name: sinceMs
                  in: query
                  description: Also the incidents that ended at this time or later.
                  schema:
                    type: string
                - name: pageSize
                  in: query
                  description: 100 by default, and at most 1,000.
                  schema:
                    type: integer
                    format: uint32
                - name: pageToken
                  in: query
                  schema:
                    type: string
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/ListIncidentsResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
    /v1/incidents/{id}:
        get:
            tags:
                - AnomalyService
            description: |-
                GetIncident gives one incident with its members.

                 GET /v1/incidents/{id}
            operationId: AnomalyService_GetIncident
            parameters:
                - name: id
                  in: path
                  description: The id of an incident that merged into another gives that other one.
                  required: true
                  schema:
                    type: string
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/GetIncidentResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
    /v1/maintenance-windows:
        get:
            tags:
                - AnomalyService
            description: |-
                ListMaintenanceWindows lists the windows that were created through this API.

                 GET /v1/maintenance-windows
            operationId: AnomalyService_ListMaintenanceWindows
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/ListMaintenanceWindowsResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
        post:
            tags:
                - AnomalyService
            description: |-
                CreateMaintenanceWindow suppresses alerts, learning or both, for some series and some time.

                 POST /v1/maintenance-windows
            operationId: AnomalyService_CreateMaintenanceWindow
            requestBody:
                content:
                    application/json:
                        schema:
                            $ref: '#/components/schemas/MaintenanceWindow'
                required: true
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/CreateMaintenanceWindowResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
    /v1/maintenance-windows/{id}:
        delete:
            tags:
                - AnomalyService
            description: |-
                DeleteMaintenanceWindow ends a window.

                 DELETE /v1/maintenance-windows/{id}
            operationId: AnomalyService_DeleteMaintenanceWindow
            parameters:
                - name: id
                  in: path
                  required: true
                  schema:
                    type: string
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/DeleteMaintenanceWindowResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
    /v1/overview:
        get:
            tags:
                - AnomalyService
            description: |-
                GetOverview counts the fleet's resources and series.

                 GET /v1/overview
            operationId: AnomalyService_GetOverview
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/GetOverviewResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
    /v1/queries:
        get:
            tags:
                - AnomalyService
            description: |-
                ListQueries gives the state of each configured PromQL query.

                 GET /v1/queries
            operationId: AnomalyService_ListQueries
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/ListQueriesResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
    /v1/resources:
        get:
            tags:
                - AnomalyService
            description: |-
                ListResources lists or searches the names of resources.

                 GET /v1/resources
            operationId: AnomalyService_ListResources
            parameters:
                - name: query
                  in: query
                  description: Only names that contain this, in any ASCII letter case.
                  schema:
                    type: string
                - name: pageSize
                  in: query
                  description: 100 by default, and at most 1,000.
                  schema:
                    type: integer
                    format: uint32
                - name: pageToken
                  in: query
                  schema:
                    type: string
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/ListResourcesResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
    /v1/series:
        get:
            tags:
                - AnomalyService
            description: |-
                ListSeries lists or searches series.

                 GET /v1/series
            operationId: AnomalyService_ListSeries
            parameters:
                - name: resource
                  in: query
                  description: Only this resource's series. For an unknown resource there are none.
                  schema:
                    type: string
                - name: query
                  in: query
                  description: Only series whose resource, metric and labels contain each of these words, in any letter case.
                  schema:
                    type: string
                - name: pageSize
                  in: query
                  description: 100 by default, and at most 1,000.
                  schema:
                    type: integer
                    format: uint32
                - name: pageToken
                  in: query
                  schema:
                    type: string
                - name: state
                  in: query
                  description: |-
                    Only series in one state:
                       "firing"     has an alert
                       "held_back"  its anomalies are suppressed
                       "learning"   has no band yet
                       "no_points"  no point has arrived for 5 steps, and for at least 5 minutes
                  schema:
                    type: string
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/ListSeriesResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
        delete:
            tags:
                - AnomalyService
            description: |-
                DeleteSeries forgets a series and its history. This is also how to reset one:
                 if more points arrive, it starts learning again.

                 DELETE /v1/series
            operationId: AnomalyService_DeleteSeries
            parameters:
                - name: resource
                  in: query
                  description: 'The series: its resource, and either its metric and labels or its id.'
                  schema:
                    type: string
                - name: metric
                  in: query
                  schema:
                    type: string
                - name: id
                  in: query
                  schema:
                    type: string
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/DeleteSeriesResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
    /v1/series/accept:
        post:
            tags:
                - AnomalyService
            description: |-
                AcceptLevel says "this is the new normal": the series' alert ends, and its present level is expected.

                 POST /v1/series/accept
            operationId: AnomalyService_AcceptLevel
            requestBody:
                content:
                    application/json:
                        schema:
                            $ref: '#/components/schemas/AcceptLevelRequest'
                required: true
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/AcceptLevelResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
    /v1/series/feedback:
        get:
            tags:
                - AnomalyService
            description: |-
                ListFeedback lists a series' feedback.

                 GET /v1/series/feedback
            operationId: AnomalyService_ListFeedback
            parameters:
                - name: resource
                  in: query
                  description: 'The series: its resource, and either its metric and labels or its id.'
                  schema:
                    type: string
                - name: metric
                  in: query
                  schema:
                    type: string
                - name: id
                  in: query
                  schema:
                    type: string
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/ListFeedbackResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
        post:
            tags:
                - AnomalyService
            description: |-
                CreateFeedback labels a false alarm or a missed anomaly, which adjusts the series' sensitivity.
                 Sending the same feedback again changes nothing.

                 POST /v1/series/feedback
            operationId: AnomalyService_CreateFeedback
            requestBody:
                content:
                    application/json:
                        schema:
                            $ref: '#/components/schemas/CreateFeedbackRequest'
                required: true
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/CreateFeedbackResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
        delete:
            tags:
                - AnomalyService
            description: |-
                DeleteFeedback undoes one feedback.

                 DELETE /v1/series/feedback
            operationId: AnomalyService_DeleteFeedback
            parameters:
                - name: resource
                  in: query
                  description: 'The series: its resource, and either its metric and labels or its id.'
                  schema:
                    type: string
                - name: metric
                  in: query
                  schema:
                    type: string
                - name: id
                  in: query
                  schema:
                    type: string
                - name: timestampMs
                  in: query
                  schema:
                    type: string
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/DeleteFeedbackResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
    /v1/series/forecast:
        get:
            tags:
                - AnomalyService
            description: |-
                Forecast gives the band for the hours after a series' last point.

                 GET /v1/series/forecast
            operationId: AnomalyService_Forecast
            parameters:
                - name: resource
                  in: query
                  description: 'The series: its resource, and either its metric and labels or its id.'
                  schema:
                    type: string
                - name: metric
                  in: query
                  schema:
                    type: string
                - name: id
                  in: query
                  schema:
                    type: string
                - name: horizonMs
                  in: query
                  description: 'How far past the last point: 6 hours by default, and at most 7 days.'
                  schema:
                    type: string
                - name: stepMs
                  in: query
                  description: |-
                    The time between bands, which may number 10,080 at most. By default it is the series' own step,
                     or wider if that would give more than 360.
                  schema:
                    type: string
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/ForecastResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
    /v1/series/history:
        get:
            tags:
                - AnomalyService
            description: |-
                GetHistory gives a series' recent values, bands and anomalies, for a chart.

                 GET /v1/series/history
            operationId: AnomalyService_GetHistory
            parameters:
                - name: resource
                  in: query
                  description: 'The series: its resource, and either its metric and labels or its id.'
                  schema:
                    type: string
                - name: metric
                  in: query
                  schema:
                    type: string
                - name: id
                  in: query
                  schema:
                    type: string
                - name: exactStartMs
                  in: query
                  description: Also read the exact points of this range, of at most 6 hours, from Prometheus.
                  schema:
                    type: string
                - name: exactEndMs
                  in: query
                  schema:
                    type: string
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/GetHistoryResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
    /v1/series/import:
        post:
            tags:
                - AnomalyService
            description: |-
                ImportHistory trains on a series' past, apart from its live points, and merges what it learned
                 into the series, which it creates if need be. It opens no alert and counts in no ranking.
                 Importing the same history again changes nothing.

                 POST /v1/series/import
            operationId: AnomalyService_ImportHistory
            requestBody:
                content:
                    application/json:
                        schema:
                            $ref: '#/components/schemas/ImportHistoryRequest'
                required: true
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/ImportHistoryResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
    /v1/series/state:
        get:
            tags:
                - AnomalyService
            description: |-
                GetSeries describes one series and its rule. Like each call on one series, it fails with
                 NOT_FOUND if there is none, and FAILED_PRECONDITION if a newer anomalyd wrote it.

                 GET /v1/series/state
            operationId: AnomalyService_GetSeries
            parameters:
                - name: resource
                  in: query
                  description: 'The series: its resource, and either its metric and labels or its id.'
                  schema:
                    type: string
                - name: metric
                  in: query
                  schema:
                    type: string
                - name: id
                  in: query
                  schema:
                    type: string
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/GetSeriesResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
    /v1/suspects:
        get:
            tags:
                - AnomalyService
            description: |-
                ListSuspects ranks the resources at which a fault in a time range may have begun.

                 GET /v1/suspects
            operationId: AnomalyService_ListSuspects
            parameters:
                - name: startMs
                  in: query
                  schema:
                    type: string
                - name: endMs
                  in: query
                  description: The latest point, by default. The range is at most 7 days.
                  schema:
                    type: string
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/ListSuspectsResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
    /v1/top-resources:
        get:
            tags:
                - AnomalyService
            description: |-
                TopResources ranks the fleet's noisiest resources.

                 GET /v1/top-resources
            operationId: AnomalyService_TopResources
            parameters:
                - name: k
                  in: query
                  description: 'How many resources: 10 by default, and at most 1,000 are given.'
                  schema:
                    type: integer
                    format: uint32
                - name: by
                  in: query
                  description: 'What is counted: "anomalies" (anomalous points, the default), "alerts" (alerts opened) or "points".'
                  schema:
                    type: string
                - name: window
                  in: query
                  description: 'How far back, by arrival time: "5m", "1h" (the default) or "1d".'
                  schema:
                    type: string
            responses:
                "200":
                    description: OK
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/TopResourcesResponse'
                default:
                    description: Default error response
                    content:
                        application/json:
                            schema:
                                $ref: '#/components/schemas/Status'
components:
    schemas:
        AcceptLevelRequest:
            type: object
            properties:
                resource:
                    type: string
                    description: 'The series: its resource, and either its metric and labels or its id.'
                metric:
                    type: string
                labels:
                    type: object
                    additionalProperties:
                        type: string
                id:
                    type: string
        AcceptLevelResponse:
            type: object
            properties: {}
        Alert:
            type: object
            properties:
                resource:
                    type: string
                metric:
                    type: string
                labels:
                    type: object
                    additionalProperties:
                        type: string
                seriesId:
                    type: string
                    description: The series' id within its resource.
                kind:
                    type: string
                    description: 'The series'' kind: "gauge", "counter" or "mean". A counter''s readings are rates per second.'
                sinceMs:
                    type: string
                    description: 'When it opened: the time of the point that opened it, or at which the silence became too long.'
                reason:
                    type: string
                    description: 'Why it opened: "spike", "dip", "shift", "drift", "noise", "frozen", "threshold", "hard limit" or "silent".'
                opening:
                    allOf:
                        - $ref: '#/components/schemas/Alert_Reading'
                    description: At the point that opened it.
                last:
                    allOf:
                        - $ref: '#/components/schemas/Alert_Reading'
                    description: At the series' last point, or at the one that ended the alert.
                id:
                    type: string
                    description: The same in every response and on every pod.
                endMs:
                    type: string
                    description: The time of the point that ended it, or of its last point. Unset while it is firing.
                ending:
                    type: string
                    description: 'Why it ended: "cleared", "accepted", "stopped reporting" or "series gone". Empty while it is firing.'
                peak:
                    allOf:
                        - $ref: '#/components/schemas/Alert_Reading'
                    description: At the point with the largest deviation, whose time is peak_ms.
                peakMs:
                    type: string
                baseline:
                    type: number
                    description: The expected value at the peak. Unset if the series was learning.
                    format: double
                notification:
                    type: string
                    description: |-
                        The state of its notification: "sent", "pending" (no Alertmanager has accepted it yet), "failed" (none did),
                         "no alertmanager" (none is configured), "incident" (its rule has notify: incident) or "off".
                notifiedMs:
                    type: string
                    description: When an Alertmanager first accepted it.
            description: Alert is one period in which one series fired.
        Alert_Reading:
            type: object
            properties:
                observed:
                    type: number
                    format: double
                expected:
                    type: number
                    format: double
                lower:
                    type: number
                    format: double
                upper:
                    type: number
                    format: double
            description: Reading is an observed value and its band. There is no band while a series is learning.
        AlertmanagerStatus:
            type: object
            properties:
                url:
                    type: string
                    description: The scheme and the host.
                lastSuccessMs:
                    type: string
                    description: 0 before the first success.
                lastError:
                    type: string
                    description: Empty if the last request succeeded.
            description: AlertmanagerStatus is the state of delivery to one Alertmanager.
        ConfiguredWindow:
            type: object
            properties:
                name:
                    type: string
                startMs:
                    type: string
                endMs:
                    type: string
                alert:
                    type: boolean
                    description: Alerts may open during the window.
                learn:
                    type: boolean
                    description: Points are learned from during the window.
            description: ConfiguredWindow is one occurrence of a maintenance window of the configuration file.
        CreateFeedbackRequest:
            type: object
            properties:
                resource:
                    type: string
                    description: 'The series: its resource, and either its metric and labels or its id.'
                metric:
                    type: string
                labels:
                    type: object
                    additionalProperties:
                        type: string
                id:
                    type: string
                timestampMs:
                    type: string
                    description: The time of the false alarm or of the missed anomaly.
                verdict:
                    type: string
                    description: '"false_alarm" or "missed".'
        CreateFeedbackResponse:
            type: object
            properties:
                sensitivityFactor:
                    type: number
                    description: The factor that all of the series' feedback applies to its rule's sensitivity.
                    format: double
        CreateMaintenanceWindowResponse:
            type: object
            properties:
                window:
                    $ref: '#/components/schemas/MaintenanceWindow'
        DeleteFeedbackResponse:
            type: object
            properties:
                sensitivityFactor:
                    type: number
                    format: double
        DeleteMaintenanceWindowResponse:
            type: object
            properties: {}
        DeleteSeriesResponse:
            type: object
            properties: {}
        EvaluateRequest:
            type: object
            properties:
                points:
                    type: array
                    items:
                        $ref: '#/components/schemas/Point'
                    description: At most 100,000 points.
        EvaluateResponse:
            type: object
            properties:
                verdicts:
                    type: array
                    items:
                        $ref: '#/components/schemas/Verdict'
                    description: One for each point, in order.
        ExactPoint:
            type: object
            properties:
                timestampMs:
                    type: string
                value:
                    type: number
                    format: double
            description: 'ExactPoint is an observed value as Prometheus has it: for a counter, the rate per second.'
        Feedback:
            type: object
            properties:
                timestampMs:
                    type: string
                verdict:
                    type: string
                    description: '"false_alarm" or "missed".'
            description: Feedback is a user's label on one time of a series.
        ForecastBand:
            type: object
            properties:
                timestampMs:
                    type: string
                expected:
                    type: number
                    format: double
                lower:
                    type: number
                    format: double
                upper:
                    type: number
                    format: double
        ForecastResponse:
            type: object
            properties:
                bands:
                    type: array
                    items:
                        $ref: '#/components/schemas/ForecastBand'
                    description: Empty while the series is learning.
        GetHistoryResponse:
            type: object
            properties:
                slots:
                    type: array
                    items:
                        $ref: '#/components/schemas/HistorySlot'
                    description: 'Oldest first: a minute wide for the last hour, and wider with age. A gap has no slot.'
                exactPoints:
                    type: array
                    items:
                        $ref: '#/components/schemas/ExactPoint'
                    description: Oldest first. Empty unless a range was requested, prometheus-url is set and Prometheus has the series.
                exactPointsError:
                    type: string
                    description: Why reading from Prometheus failed. The slots are valid regardless.
        GetIncidentResponse:
            type: object
            properties:
                incident:
                    $ref: '#/components/schemas/Incident'
                members:
                    type: array
                    items:
                        $ref: '#/components/schemas/IncidentMember'
                    description: 'In order of onset: the first 1,000.'
        GetOverviewResponse:
            type: object
            properties:
                resources:
                    type: string
                series:
                    type: string
                learning:
                    type: string
                    description: Series with no band yet.
                heldBack:
                    type: string
                    description: Series whose anomalies are being held back.
                countedMs:
                    type: string
                    description: When the sweep began, or 0 before the first has ended.
                demo:
                    type: boolean
                    description: 'The service runs on generated data: it was started with --demo.'
                storeError:
                    type: string
                    description: Why the store did not answer a read during this call. Empty if it did.
                readOnly:
                    type: boolean
                    description: The caller's credentials do not allow the calls that change series, feedback or maintenance windows.
                hasPrometheus:
                    type: boolean
                    description: prometheus-url is set, so GetHistory can give exact points.
                warnings:
                    type: array
                    items:
                        type: string
                    description: Configuration problems that lose points, each with its remedy.
            description: |-
                The counts come from a sweep. It is repeated every few seconds in a small fleet,
                 and less often in a large one.
        GetSeriesResponse:
            type: object
            properties:
                series:
                    $ref: '#/components/schemas/Series'
                rule:
                    $ref: '#/components/schemas/Rule'
                maintenanceWindows:
                    type: array
                    items:
                        $ref: '#/components/schemas/MaintenanceWindow'
                    description: Those of ListMaintenanceWindows that match the series, whatever their times.
                configuredWindows:
                    type: array
                    items:
                        $ref: '#/components/schemas/ConfiguredWindow'
                    description: The configuration file's windows that cover the series now, or at its last point.
        GoogleProtobufAny:
            type: object
            properties:
                '@type':
                    type: string
                    description: The type of the serialized message.
            additionalProperties: true
            description: Contains an arbitrary serialized message along with a @type that describes the type of the serialized message.
        HistorySlot:
            type: object
            properties:
                startMs:
                    type: string
                widthMs:
                    type: string
                min:
                    type: number
                    description: Of the values observed.
                    format: double
                max:
                    type: number
                    format: double
                mean:
                    type: number
                    format: double
                expected:
                    type: number
                    description: Unset while the series was learning.
                    format: double
                lower:
                    type: number
                    format: double
                upper:
                    type: number
                    format: double
                anomaly:
                    type: boolean
                    description: Some point was anomalous.
                alert:
                    type: boolean
                    description: An alert was firing at some point.
            description: HistorySlot aggregates the points of a time range. Its numbers are rounded for drawing.
        ImportHistoryRequest:
            type: object
            properties:
                resource:
                    type: string
                metric:
                    type: string
                labels:
                    type: object
                    additionalProperties:
                        type: string
                timestampsMs:
                    type: array
                    items:
                        type: string
                    description: |-
                        The whole history of the series, oldest first, as its live points would give it: a counter's
                         values, not its rate. At most 500,000 points. The step may be coarser than the live one.
                values:
                    type: array
                    items:
                        type: number
                        format: double
                    description: One for each timestamp.
                counts:
                    type: array
                    items:
                        type: number
                        format: double
                    description: |-
                        For a series of kind "mean", such as a native histogram's NAME_mean: the running count at each
                         timestamp, of which the value is the running sum. Otherwise empty.
        ImportHistoryResponse:
            type: object
            properties:
                taken:
                    type: integer
                    description: How many points were learned from.
                    format: uint32
                reason:
                    type: string
                    description: Why the first point that was not taken was not, or why the series was refused.
                changed:
                    type: boolean
                    description: False if the series already knew as much, or the history was too short to learn from.
                periods:
                    type: array
                    items:
                        type: integer
                        format: uint32
                    description: The seasons that the series now uses, in seconds.
        Incident:
            type: object
            properties:
                id:
                    type: string
                startMs:
                    type: string
                    description: The earliest onset of a member.
                openedMs:
                    type: string
                    description: When the incident opened.
                endMs:
                    type: string
                    description: Unset while the incident is open.
                alertCount:
                    type: integer
                    format: uint32
                resourceCount:
                    type: integer
                    format: uint32
                suspects:
                    type: array
                    items:
                        $ref: '#/components/schemas/Suspect'
                    description: 'Likeliest first: at most 10.'
                memberCount:
                    type: integer
                    description: Alerts, and anomalies without one.
                    format: uint32
            description: Incident is a set of alerts and anomalies that belong together.
        IncidentMember:
            type: object
            properties:
                resource:
                    type: string
                metric:
                    type: string
                labels:
                    type: object
                    additionalProperties:
                        type: string
                seriesId:
                    type: string
                onsetMs:
                    type: string
                endMs:
                    type: string
                    description: Unset while the series is anomalous.
                alert:
                    type: boolean
                    description: The anomaly opened an alert.
                peak:
                    $ref: '#/components/schemas/Alert_Reading'
                kind:
                    type: string
                    description: gauge, counter or mean.
            description: IncidentMember is one series' anomaly or alert.
        ListAlertmanagersResponse:
            type: object
            properties:
                alertmanagers:
                    type: array
                    items:
                        $ref: '#/components/schemas/AlertmanagerStatus'
                    description: Empty if none is configured.
        ListAlertsResponse:
            type: object
            properties:
                alerts:
                    type: array
                    items:
                        $ref: '#/components/schemas/Alert'
                    description: Newest first.
                nextPageToken:
                    type: string
                total:
                    type: integer
                    description: How many alerts there are on all pages.
                    format: uint32
        ListFeedbackResponse:
            type: object
            properties:
                feedback:
                    type: array
                    items:
                        $ref: '#/components/schemas/Feedback'
                    description: Oldest first.
                sensitivityFactor:
                    type: number
                    format: double
        ListIncidentsResponse:
            type: object
            properties:
                incidents:
                    type: array
                    items:
                        $ref: '#/components/schemas/Incident'
                    description: Newest first.
                nextPageToken:
                    type: string
        ListMaintenanceWindowsResponse:
            type: object
            properties:
                windows:
                    type: array
                    items:
                        $ref: '#/components/schemas/MaintenanceWindow'
                    description: In order of start. A window is kept for a day after its end, for points that arrive late.
        ListQueriesResponse:
            type: object
            properties:
                queries:
                    type: array
                    items:
                        $ref: '#/components/schemas/QueryStatus'
                    description: In the order of the configuration.
        ListResourcesResponse:
            type: object
            properties:
                resources:
                    type: array
                    items:
                        type: string
                    description: In order of name, up to 20,000 resources; beyond that, in several runs that are each in order.
                nextPageToken:
                    type: string
                    description: Empty on the last page. Any page may be short or empty.
        ListSeriesResponse:
            type: object
            properties:
                series:
                    type: array
                    items:
                        $ref: '#/components/schemas/Series'
                nextPageToken:
                    type: string
                    description: 'Empty on the last page. Any page may be short or empty: one call looks at about 50,000 series at most.'
        ListSuspectsResponse:
            type: object
            properties:
                suspects:
                    type: array
                    items:
                        $ref: '#/components/schemas/Suspect'
                    description: 'Likeliest first: at most 100.'
                members:
                    type: array
                    items:
                        $ref: '#/components/schemas/IncidentMember'
                    description: 'The series that were anomalous in the range, in order of onset: the first 1,000.'
                memberCount:
                    type: integer
                    description: The number of members before that limit.
                    format: uint32
        MaintenanceWindow:
            type: object
            properties:
                id:
                    type: string
                    description: Set by the server. The same request gives the same id, and one window.
                resource:
                    type: string
                    description: Patterns as in rules, with *, ? and {a,b}. An empty one matches everything.
                metric:
                    type: string
                labels:
                    type: object
                    additionalProperties:
                        type: string
                exact:
                    type: boolean
                    description: |-
                        The three above are names, not patterns. With a metric, the window covers that one series,
                         and none that has more labels.
                startMs:
                    type: string
                    description: Now, by default.
                endMs:
                    type: string
                alert:
                    type: boolean
                    description: Alerts may open all the same.
                learn:
                    type: boolean
                    description: The points are learned from all the same.
                comment:
                    type: string
            description: |-
                MaintenanceWindow covers the points of matching series whose own time is from start_ms up to end_ms.
                 By default they neither alert nor are learned from.
        Point:
            type: object
            properties:
                resource:
                    type: string
                    description: What is measured, such as a host or a service. Required; at most 1,024 bytes.
                metric:
                    type: string
                    description: Required; at most 1,024 bytes. Unless kind or a rule says otherwise, a suffix such as _total makes it a counter.
                labels:
                    type: object
                    additionalProperties:
                        type: string
                    description: At most 128 labels and 8,192 bytes. A label with an empty value is the same as none.
                timestampMs:
                    type: string
                    description: 'Required. It may be of any age, but at most 10 minutes ahead. A ten-digit value is invalid: it looks like seconds.'
                value:
                    type: number
                    description: Required, and finite.
                    format: double
                kind:
                    type: string
                    description: |-
                        "gauge", or "counter", whose rate per second is evaluated. If it is empty, the metric's name decides.
                         A rule's kind overrides it.
            description: Point is one measurement of a series.
        QueryStatus:
            type: object
            properties:
                name:
                    type: string
                expr:
                    type: string
                intervalMs:
                    type: string
                lastSuccessMs:
                    type: string
                    description: 0 before the first success.
                seriesCount:
                    type: integer
                    description: The number of series in the last successful result.
                    format: uint32
                lastError:
                    type: string
                    description: Empty if the last evaluation succeeded.
                lastWarning:
                    type: string
                    description: Why a part of the last successful result was not evaluated, or a warning of the PromQL engine.
                backfill:
                    type: string
                    description: '"off", "pending", "done", or "failed", which is retried.'
                backfillError:
                    type: string
                    description: Set while backfill is "failed".
                preset:
                    type: string
                    description: The preset or the team file that defines the query, if any.
                team:
                    type: string
            description: QueryStatus is the state of one configured PromQL query. It is the same on every pod.
        RankedResource:
            type: object
            properties:
                resource:
                    type: string
                count:
                    type: integer
                    description: Exact up to about 2,000 resources in the window. In a larger fleet it may be a little low.
                    format: uint32
        Rule:
            type: object
            properties:
                name:
                    type: string
                sensitivity:
                    type: number
                    format: double
                direction:
                    type: string
                    description: '"up", "down" or "both".'
                min:
                    type: number
                    format: double
                max:
                    type: number
                    format: double
                minRelativeDeviation:
                    type: number
                    format: double
                minAbsoluteDeviation:
                    type: number
                    format: double
                timezone:
                    type: string
                fireAfterMs:
                    type: string
                clearAfterMs:
                    type: string
                thresholdBelow:
                    type: number
                    format: double
                thresholdAbove:
                    type: number
                    format: double
                hardLimitBelow:
                    type: number
                    format: double
                hardLimitAbove:
                    type: number
                    format: double
                notify:
                    type: boolean
                    description: Its alerts go to Alertmanager.
                silenceAfterMs:
                    type: string
                notifyIncident:
                    type: boolean
                    description: Its incidents go to Alertmanager, instead of its alerts.
            description: Rule is the combined effect of the configured rules that match a series. Unset bounds are open.
        Season:
            type: object
            properties:
                periodSeconds:
                    type: integer
                    format: uint32
                strength:
                    type: number
                    description: 'From 0 to 1: the share of the variance that it explains.'
                    format: double
            description: Season is a period that was found, and is used because it improves the forecast.
        Series:
            type: object
            properties:
                resource:
                    type: string
                metric:
                    type: string
                labels:
                    type: object
                    additionalProperties:
                        type: string
                id:
                    type: string
                    description: Stands for the metric and labels within the resource, where a query string cannot carry labels.
                kind:
                    type: string
                    description: '"gauge", "counter" or "mean".'
                last:
                    allOf:
                        - $ref: '#/components/schemas/Verdict'
                    description: The last point taken, and its verdict.
                arrivedMs:
                    type: string
                    description: When that point arrived. Expiry and silence go by this.
                stepMs:
                    type: string
                    description: The usual time between points.
                points:
                    type: string
                    description: How many points were learned from.
                progress:
                    type: number
                    description: 'From 0 to 1: how near the series is to having a band.'
                    format: float
                seasons:
                    type: array
                    items:
                        $ref: '#/components/schemas/Season'
                heldBack:
                    type: boolean
                    description: Anomalies are being held back; last.reason says why.
                alerts:
                    type: array
                    items:
                        $ref: '#/components/schemas/Alert'
                    description: 'Its alerts that are firing, as ListAlerts gives them: one for its values, one for silence, or both.'
            description: Series is what is known of one series now.
        Status:
            type: object
            properties:
                code:
                    type: integer
                    description: The status code, which should be an enum value of [google.rpc.Code][google.rpc.Code].
                    format: int32
                message:
                    type: string
                    description: A developer-facing error message, which should be in English. Any user-facing error message should be localized and sent in the [google.rpc.Status.details][google.rpc.Status.details] field, or localized by the client.
                details:
                    type: array
                    items:
                        $ref: '#/components/schemas/GoogleProtobufAny'
                    description: A list of messages that carry the error details.  There is a common set of message types for APIs to use.
            description: 'The `Status` type defines a logical error model that is suitable for different programming environments, including REST APIs and RPC APIs. It is used by [gRPC](https://github.com/grpc). Each `Status` message contains three pieces of data: error code, error message, and error details. You can find out more about this error model and how to work with it in the [API Design Guide](https://cloud.google.com/apis/design/errors).'
        Suspect:
            type: object
            properties:
                resource:
                    type: string
                score:
                    type: number
                    description: Compares the suspects of one ranking. It is not a probability.
                    format: double
                metric:
                    type: string
                labels:
                    type: object
                    additionalProperties:
                        type: string
                seriesId:
                    type: string
                onsetMs:
                    type: string
                peak:
                    allOf:
                        - $ref: '#/components/schemas/Alert_Reading'
                    description: The largest deviation, and the band that it departed from.
                kind:
                    type: string
                    description: gauge, counter or mean.
            description: Suspect is a resource at which a fault may have begun, with the series that is its strongest evidence.
        TopResourcesResponse:
            type: object
            properties:
                resources:
                    type: array
                    items:
                        $ref: '#/components/schemas/RankedResource'
                    description: Highest count first, and equal counts by name. Resources with nothing to count are left out.
        Verdict:
            type: object
            properties:
                timestampMs:
                    type: string
                    description: The point's own.
                value:
                    type: number
                    format: double
                observed:
                    type: number
                    description: 'What is evaluated and charted: the value, or a counter''s rate per second.'
                    format: double
                status:
                    type: string
                    description: |-
                        One of:
                           "learning"   learned from, but the series has no band yet
                           "scored"     compared with the band
                           "duplicate"  at the series' last timestamp; changes nothing, and gets that verdict again
                           "late"       older than that; changes nothing
                           "invalid"    malformed, as the reason says; changes nothing
                           "skipped"    left out on purpose, as the reason says: dropped by a rule, for instance
                           "refused"    valid, but a new series past a cap, or one stored in a newer format
                expected:
                    type: number
                    description: The band, fixed before the value was seen.
                    format: double
                lower:
                    type: number
                    format: double
                upper:
                    type: number
                    format: double
                score:
                    type: number
                    description: The distance from expected in band widths on that side; above 1 exactly when anomaly is true.
                    format: double
                anomaly:
                    type: boolean
                    description: Observed is outside the band, on a watched side.
                priority:
                    type: number
                    description: 'From 0 to 1: how novel this point is for this series.'
                    format: double
                alert:
                    type: boolean
                    description: An alert is firing.
                reason:
                    type: string
                    description: Why the alert opened, why an anomaly was suppressed, or why the point was not taken.
                periods:
                    type: array
                    items:
                        type: integer
                        format: uint32
                    description: The seasons in use, in seconds.
                progress:
                    type: number
                    description: 'From 0 to 1, while the status is "learning": how near the series is to having a band.'
                    format: float
            description: Verdict is the answer to one point. Numbers that do not apply are unset.
    securitySchemes:
        bearerToken:
            type: http
            scheme: bearer
security:
    - bearerToken: []
    - {}
tags:
    - name: AnomalyService
