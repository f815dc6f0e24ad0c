package config

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// keyAliases are keys that other systems, or another level of this file, would have.
var keyAliases = map[string]string{
	"resource": "match", "metric": "match", "for": "fire-after", "keepfiringfor": "clear-after",
	"drop": "action", "keep": "action", "tz": "timezone", "from": "start", "to": "end", "until": "end",
	"schedule": "cron", "country": "holidays", "annotations": "alert-annotations", "rulefiles": "rules-directory",
}

// suggestKey says what to write in place of an unknown key.
func suggestKey(key string, names []string) string {
	switch best := findNearestName(key, names); best {
	case "":
		return "the keys are " + strings.Join(names, ", ")
	case "match":
		return `series are chosen under "match"`
	default:
		return fmt.Sprintf("did you mean %q?", best)
	}
}

// findNearestName returns the name that was most likely meant, or "" if none is near.
func findNearestName(key string, names []string) string {
	// No key is nearly this long, and the cost of comparing grows with the length.
	const maxKeyLength = 64
	folded := foldKey(key[:min(len(key), maxKeyLength)])
	best, minDistance := "", len(folded)/3+2
	for _, name := range names {
		distance := levenshtein.ComputeDistance(folded, foldKey(name))
		if name == keyAliases[folded] {
			distance = 0
		}
		if distance < minDistance {
			best, minDistance = name, distance
		}
	}
	return best
}
