// The JSON API's messages as api.js returns them, with 64-bit integers as numbers, and the types that views share.

/**
 * @typedef {ReturnType<typeof import("./dom.js").h>} VirtualNode
 * @typedef {VirtualNode | string | false | null | undefined | ContentList} Content
 * @typedef {Content[]} ContentList
 * @typedef {Record<string, string | undefined>} Params The query of the address's fragment.
 * @typedef {Record<string, string>} Labels
 * @typedef {{fromMs: number, toMs: number}} TimeRange
 * @typedef {{resource: string, id: string}} SeriesKey
 */

/**
 * @typedef {object} ViewContext
 * @property {Overview} fleet
 * @property {() => void} reload Loads the view's data again.
 * @property {(changes: Params) => void} setParams Changes the address and renders again, without loading.
 */

/**
 * @template Value
 * @typedef {{value: Value, error?: undefined} | {value?: undefined, error: import("./api.js").ApiError}} Result
 */

/**
 * @typedef {object} Overview
 * @property {boolean} demo
 * @property {boolean} readOnly
 * @property {boolean} hasPrometheus
 * @property {string} storeError
 * @property {string[]} warnings
 */

/** @typedef {{observed?: number, expected?: number, lower?: number, upper?: number}} Reading */

/**
 * @typedef {object} Alert
 * @property {string} seriesId
 * @property {number} sinceMs
 * @property {number} [endMs]
 * @property {string} reason
 * @property {Reading | null} peak
 * @property {string} notification
 * @property {number} [notifiedMs]
 */

/**
 * @typedef {object} Series
 * @property {string} resource
 * @property {string} metric
 * @property {Labels} labels
 * @property {string} id
 * @property {string} kind
 * @property {number} stepMs
 * @property {Reading & {timestampMs: number, status: string}} last
 * @property {Alert[]} alerts
 */

/**
 * @typedef {object} Tuning The settings of a rule that the preview can change.
 * @property {number} sensitivity
 * @property {string} direction
 * @property {number} minRelativeDeviation
 * @property {number} minAbsoluteDeviation
 */

/** @typedef {Tuning & {min?: number, max?: number, notify: boolean, notifyIncident: boolean}} Rule */

/**
 * @typedef {object} Slot
 * @property {number} startMs
 * @property {number} widthMs
 * @property {number} [expected]
 * @property {number} [lower]
 * @property {number} [upper]
 * @property {boolean} anomaly
 * @property {boolean} alert
 */

/** @typedef {{slots: Slot[], exactPoints: {timestampMs: number, value: number}[], exactPointsError: string}} History */

/**
 * @typedef {object} ChartPoint A slot, an exact point or a forecast band, from fromMs to toMs.
 * @property {number} timeMs
 * @property {number} fromMs
 * @property {number} toMs
 * @property {number} [widthMs]
 * @property {number} value
 * @property {number} min
 * @property {number} max
 * @property {number} [expected]
 * @property {number} [lower]
 * @property {number} [upper]
 * @property {number} [currentLower] In a preview, the bound under the present rule.
 * @property {number} [currentUpper]
 * @property {boolean} [anomaly]
 * @property {boolean} [alert]
 * @property {boolean} [afterGap]
 * @property {boolean} [exact]
 */

/**
 * @typedef {object} AlertSpan
 * @property {number} fromMs
 * @property {number} toMs
 * @property {boolean} firing
 * @property {ChartPoint[]} points
 * @property {string} [reason] Unset if the alert is known only from the chart's slots.
 * @property {Reading | null} [peak]
 */

/**
 * @typedef {object} Member A series' part in an incident or a time range.
 * @property {string} resource
 * @property {string} metric
 * @property {Labels} labels
 * @property {string} seriesId
 * @property {string} kind
 * @property {number} onsetMs
 * @property {number} [endMs]
 * @property {boolean} [alert]
 * @property {Reading | null} peak
 */

/** @typedef {Member & {score: number}} Suspect */

/**
 * @typedef {object} Incident
 * @property {string} id
 * @property {number} startMs
 * @property {number} openedMs
 * @property {number} [endMs]
 * @property {number} alertCount
 * @property {number} resourceCount
 * @property {number} memberCount
 * @property {Suspect[]} suspects
 */

/** @typedef {{url: string, lastSuccessMs: number, lastError: string}} AlertmanagerStatus */

/**
 * @typedef {object} QueryStatus
 * @property {string} name
 * @property {string} expr
 * @property {number} intervalMs
 * @property {number} lastSuccessMs
 * @property {number} seriesCount
 * @property {string} lastError
 * @property {string} lastWarning
 * @property {string} backfill
 * @property {string} backfillError
 */

/** @typedef {{feedback: {timestampMs: number, verdict: string}[], sensitivityFactor: number}} FeedbackList */

export {};
