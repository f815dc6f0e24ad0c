package series

// Backlog marks a sample that is evaluated late on purpose, as when a query catches up after an outage.
// The detector ignores it. An alert that such a sample opens is reported only if it still fires at a live sample.
const Backlog Maintenance = 1 << 7
