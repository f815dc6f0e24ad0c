package rules

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rickar/cal/v2"
)

// NewHolidaySchedule returns the public holidays of regions, each from midnight to midnight in zone.
// A region is an ISO 3166 code: DE, or DE-BY. A holiday's substitute weekday counts too.
func NewHolidaySchedule(regions []string, zone *time.Location) (*Schedule, error) {
	var holidays []*cal.Holiday
	for _, region := range regions {
		regionHolidays, known := holidaysByRegion[strings.ToUpper(region)]
		if !known {
			return nil, fmt.Errorf("no holidays are known for %q: use one of %s, or list the dates as windows", region, strings.Join(suggestRegions(region), ", "))
		}
		holidays = append(holidays, regionHolidays...)
	}
	return &Schedule{listOccurrences: func(from, to time.Time) (occurrences []occurrence) {
		// A substitute day can be in the year before or after its holiday.
		for year := from.AddDate(0, 0, -7).Year(); year <= to.AddDate(0, 0, 7).Year(); year++ {
			for _, holiday := range holidays {
				actual, observed := holiday.Calc(year)
				for _, date := range []time.Time{actual, observed} {
					start, end := getDayStart(date, 0, zone), getDayStart(date, 1, zone)
					if start.Before(to) && end.After(from) {
						occurrences = append(occurrences, occurrence{start.UnixMilli(), end.UnixMilli(), holiday.Name})
					}
				}
			}
		}
		slices.SortStableFunc(occurrences, func(a, b occurrence) int { return cmp.Compare(a.endMs, b.endMs) })
		return occurrences
	}}, nil
}

// getDayStart returns midnight in zone, dayOffset days after the calendar day of date.
func getDayStart(date time.Time, dayOffset int, zone *time.Location) time.Time {
	return time.Date(date.Year(), date.Month(), date.Day()+dayOffset, 0, 0, 0, 0, zone)
}

// suggestRegions returns the codes of the same country as region, or else those of all countries.
func suggestRegions(region string) []string {
	country, _, _ := strings.Cut(strings.ToUpper(region), "-")
	var sameCountry, countries []string
	for _, code := range slices.Sorted(maps.Keys(holidaysByRegion)) {
		codeCountry, _, _ := strings.Cut(code, "-")
		if codeCountry == country {
			sameCountry = append(sameCountry, code)
		}
		countries = append(countries, codeCountry)
	}
	if len(sameCountry) > 0 {
		return sameCountry
	}
	return slices.Compact(countries)
}
