/**
 * The JavaScript files of release 0.1.0, relative to the repository's root. They have no types, and are not checked.
 * Every file that is not listed here is.
 * @type {string[]}
 */
export const legacyFiles = [
  "internal/transport/ui/static/js/api.js",
  "internal/transport/ui/static/js/chart/chart.js",
  "internal/transport/ui/static/js/chart/marks.js",
  "internal/transport/ui/static/js/chart/points.js",
  "internal/transport/ui/static/js/chart/scales.js",
  "internal/transport/ui/static/js/chart/sparkline.js",
  "internal/transport/ui/static/js/chart/tooltip.js",
  "internal/transport/ui/static/js/dom.js",
  "internal/transport/ui/static/js/find.js",
  "internal/transport/ui/static/js/format.js",
  "internal/transport/ui/static/js/live.js",
  "internal/transport/ui/static/js/main.js",
  "internal/transport/ui/static/js/reasons.js",
  "internal/transport/ui/static/js/routes.js",
  "internal/transport/ui/static/js/views/actions.js",
  "internal/transport/ui/static/js/views/details.js",
  "internal/transport/ui/static/js/views/dialog.js",
  "internal/transport/ui/static/js/views/maintenance.js",
  "internal/transport/ui/static/js/views/overview.js",
  "internal/transport/ui/static/js/views/parts.js",
  "internal/transport/ui/static/js/views/rows.js",
  "internal/transport/ui/static/js/views/search.js",
  "internal/transport/ui/static/js/views/series.js",
  "internal/transport/ui/static/js/views/signin.js",
  "internal/transport/ui/static/js/views/welcome.js",
];
