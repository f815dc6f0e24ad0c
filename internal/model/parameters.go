package model

// Parameters are the tuned constants of the forecast. detect.DefaultParameters has their values.
type Parameters struct {
	// FastRate and MediumRate are the EWMA rates, per point, of the two levels that track short-term movement.
	FastRate, MediumRate float64
	// BaselineHours is the time constant of the baseline. A ramp that is faster than this shows as a shift.
	BaselineHours float64
	// MaxBaselineRate caps the baseline's rate per point, so that it still averages many points at long steps.
	MaxBaselineRate float64
	// SelectionRate is the EWMA rate, per point, of the errors that select a level.
	SelectionRate float64

	// ProfileRate is the EWMA rate of a seasonal slot, per period.
	ProfileRate float64
	// OutlierLimit, in mean absolute residuals, clips a slot's update, so that an incident leaves no echo.
	OutlierLimit float64
	// DayRunLimit and WeekRunLimit, in multiples of that limit, are the residuals that replace a slot once they recur.
	DayRunLimit, WeekRunLimit float64
	// SmoothingLimit, in mean absolute residuals, is the difference between neighbouring slots that is taken for noise.
	SmoothingLimit float64
	// MinSeasonGain is the fraction of the forecast error that a season must remove to be used.
	MinSeasonGain float64
	// SpreadRate is the EWMA rate of a slot's relative error, per period.
	SpreadRate float64
	// SpreadExponent shrinks a slot's relative error toward 1, since it rests on few points.
	SpreadExponent float64
	// EdgeMargin is the band's least half-width at an imprecise edge of a profile, as a multiple of the edge's height.
	EdgeMargin float64

	// EventMargin is the band's least half-width during a recurring event, as a multiple of its amplitude.
	EventMargin float64
	// FormerLevelDays is how long the level before an accepted shift is kept. It outlasts a long weekend.
	FormerLevelDays float64
}
