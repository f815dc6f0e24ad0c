package detect

import "github.com/anomalyd/anomalyd/internal/model"

// Parameters are the detector's tuned constants. docs/algorithm.md gives the equations that use them.
type Parameters struct {
	Forecast model.Parameters

	// The band is a multiple of a quantile of each statistic's recent block maxima.

	// TypicalQuantile is high enough to span the busy hours, and low enough that incidents do not move it.
	TypicalQuantile float64
	// PointMultiplier is the point band's half-width, in typical maxima of the one-step residual.
	PointMultiplier float64
	// ShiftMultiplier is the shift band's half-width, in typical maxima of the sustained residual.
	ShiftMultiplier float64
	// NoiseMultiplier is the limit of the mean absolute residual, in its typical maxima.
	NoiseMultiplier float64
	// CollapseMultiplier is the limit of the collapse sum, in its typical maxima.
	CollapseMultiplier float64
	// HighQuantile finds bursts that recur about daily, which are normal for the series.
	HighQuantile float64
	// HighQuantileWeight is the fraction of the high quantile that counts as a typical maximum.
	HighQuantileWeight float64
	// ShiftTailWeight adds a multiple of the distance to the high quantile, for sustained residuals with a heavy tail.
	ShiftTailWeight float64
	// SmallBlockWidening is the factor on the band when blocks have 12 points or fewer, whose maxima are lower.
	SmallBlockWidening float64
	// FewBlocksWidening, over the number of blocks, is the fraction that a young band is widened by.
	FewBlocksWidening float64
	// VolatilityExponent is the power of the ratio of recent to typical maxima that scales the band. Volatility persists.
	VolatilityExponent float64

	// Floors on the band's half-width.

	// MinRelativeWidth is a fraction of the baseline, below which no change matters.
	MinRelativeWidth float64
	// RangeFloor is a fraction of the range of past values. It gives a scale to a series of rare bursts.
	RangeFloor float64
	// RangeDays is the time constant with which that range shrinks.
	RangeDays float64
	// RangeRate is the fraction of its excess by which one value extends that range.
	RangeRate float64
	// CountFloor is in increments, for a series of whole numbers.
	CountFloor float64
	// NoiseFloor is a multiple of the noise limit, for a series whose residuals are one-sided or seldom persist.
	NoiseFloor float64
	// ShiftRangeFloor is the fraction of that range that a shift must exceed, up to half the baseline.
	ShiftRangeFloor float64
	// MaxShiftFloor bounds that, in multiples of the noise limit, since a season widens the range too.
	MaxShiftFloor float64
	// YoungShiftWidth is a fraction of the baseline, until the series has shown its whole day.
	YoungShiftWidth float64
	// YoungHours is the age until which a series is young: a day, and the time to test its daily profile.
	YoungHours float64
	// AcceptedShiftWidth is a fraction of a recently accepted shift, whose effect at other times of day is unknown.
	AcceptedShiftWidth float64

	// Detectors.

	// LearningLimit, in band half-widths, clips the residual that the levels learn.
	LearningLimit float64
	// NoiseRate is the EWMA rate, per point, of the mean absolute residual.
	NoiseRate float64
	// NoisyWidth is the factor on the point band while the noise is past its limit.
	NoisyWidth float64
	// BaselineMargin is how far past the baseline the band reaches at least, in half-widths.
	BaselineMargin float64
	// CollapseFraction is the fraction of the baseline below which values add to the collapse sum.
	CollapseFraction float64
	// CollapseBits is -log2 of the probability at which a run of low values is a collapse. From 26, a single zero never is.
	CollapseBits float64
	// FlatlinePoints is the least run of equal values that is a flatline.
	FlatlinePoints float64
	// FlatlineMultiplier lengthens that run, per point of the longest normal run.
	FlatlineMultiplier float64
	// DriftDays is the time constant of the reference level for drift.
	DriftDays float64
	// DriftMultiplier is the limit of the distance from that level, in mean distances.
	DriftMultiplier float64
	// MinRelativeDrift is the least drift, as a fraction of that level.
	MinRelativeDrift float64

	// Suppression. An episode is a run of anomalous points.

	// BaseEvidence is what an anomalous point adds to its episode, besides log2 of its score.
	BaseEvidence float64
	// DetectorEvidence is added when the collapse or the noise detector has fired too.
	DetectorEvidence float64
	// StepEvidence is the extra weight of a point, per doubling of the step from a minute.
	StepEvidence float64
	// AlertEvidence is the evidence that opens an alert.
	AlertEvidence float64
	// HabitDays is the time constant of the count of recent episodes.
	HabitDays float64
	// HabitCount is the count of recent episodes from which a single point alerts only with a new extreme.
	HabitCount float64
	// HabitShift is the fraction of the baseline that a change must exceed, from twice that count.
	HabitShift float64
	// HabitMargin is the factor by which the evidence of a flapping series must exceed its usual evidence.
	HabitMargin float64
	// FlapMinutes is the time after an episode within which the next is flapping.
	FlapMinutes float64

	// Alert state.

	// ReleaseFraction is the least fraction of the band's half-width that an alert's series must return within.
	ReleaseFraction float64
	// HoldMinutes is how long a shift of one half-width lasts before it is accepted. That grows with its square.
	HoldMinutes float64
	// RelativeHoldHours is the least hold of a doubling or a halving. That grows with the fourth power of the octaves.
	RelativeHoldHours float64
	// MaxHoldHours is the longest hold of a shift, and OutageHoldHours that of a collapse or a flatline.
	MaxHoldHours, OutageHoldHours float64

	// Priority.

	// NoveltyMargin is the fraction of its past range by which a value must exceed that range for a priority of 0.5.
	NoveltyMargin float64
	// MeanNoveltyMargin is the same for the moving average of the values.
	MeanNoveltyMargin float64
	// MeanNoveltyRate is that average's EWMA rate, per point.
	MeanNoveltyRate float64
	// NoveltyRate is the fraction of its excess by which one point extends a past range.
	NoveltyRate float64
	// RefractoryRate is the rate, per point, at which the last novelty stops masking the next.
	RefractoryRate float64
	// RefractoryFactor is the multiple of the last novelty that the next must exceed at first.
	RefractoryFactor float64

	// FeedbackStep is the factor by which one label changes the sensitivity.
	FeedbackStep float64
}

// DefaultParameters returns the parameters of every series in the service.
func DefaultParameters() Parameters {
	return Parameters{
		Forecast: model.Parameters{
			FastRate: 0.3, MediumRate: 0.1, BaselineHours: 4, MaxBaselineRate: 0.04, SelectionRate: 0.002,
			ProfileRate: 0.24, OutlierLimit: 5, DayRunLimit: 2, WeekRunLimit: 1.3, SmoothingLimit: 2, MinSeasonGain: 0.14, SpreadRate: 0.15, SpreadExponent: 0.58, EdgeMargin: 1.2,
			EventMargin: 0.4, FormerLevelDays: 4.5,
		},
		TypicalQuantile: 0.75, PointMultiplier: 2.2, ShiftMultiplier: 2.2, ShiftTailWeight: 1, NoiseMultiplier: 1.85, CollapseMultiplier: 3.5,
		HighQuantile: 0.93, HighQuantileWeight: 0.2, SmallBlockWidening: 1.15, FewBlocksWidening: 1.5, VolatilityExponent: 0.25,

		MinRelativeWidth: 0.003, RangeFloor: 0.05, RangeDays: 30, RangeRate: 0.3, CountFloor: 2.5, NoiseFloor: 1.6, ShiftRangeFloor: 0.3,
		MaxShiftFloor: 5, YoungShiftWidth: 1.2, YoungHours: 36, AcceptedShiftWidth: 2,

		LearningLimit: 0.7, NoiseRate: 0.03, NoisyWidth: 0.7, BaselineMargin: 0.3, CollapseFraction: 0.2, CollapseBits: 24, FlatlinePoints: 15, FlatlineMultiplier: 8,
		DriftDays: 4, DriftMultiplier: 6, MinRelativeDrift: 0.12,

		BaseEvidence: 0.5, DetectorEvidence: 1.5, StepEvidence: 0.25, AlertEvidence: 1.85,
		HabitDays: 7, HabitCount: 4, HabitShift: 0.3, HabitMargin: 1.12, FlapMinutes: 150,

		ReleaseFraction: 0.5, HoldMinutes: 6, RelativeHoldHours: 8, MaxHoldHours: 12, OutageHoldHours: 36,

		NoveltyMargin: 0.25, MeanNoveltyMargin: 0.3, MeanNoveltyRate: 0.06, NoveltyRate: 0.5, RefractoryRate: 0.02, RefractoryFactor: 3,

		FeedbackStep: 1.15,
	}
}

var defaultParameters = DefaultParameters()
