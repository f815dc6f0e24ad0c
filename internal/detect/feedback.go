package detect

import (
	"errors"
	"math"
	"slices"
)

const (
	// MaxFeedbackCount is how many labels a series keeps.
	MaxFeedbackCount = 32
	// maxFeedbackSteps bounds their effect to about a factor of 2 either way.
	maxFeedbackSteps = 5
)

// ErrTooMuchFeedback is returned for a label past MaxFeedbackCount.
var ErrTooMuchFeedback = errors.New("the series has 32 labels: delete one first")

// Feedback is a user's label on one time of a series.
type Feedback struct {
	TimeMs int64
	// IsMissed is true for a missed anomaly, and false for a false alarm.
	IsMissed bool
}

// feedbackLog holds each label as 2*(TimeMs+1) + IsMissed, in ascending order, followed by zeros.
type feedbackLog [MaxFeedbackCount]int64

// ListFeedback returns the labels, oldest first. It needs the cold part.
func (s *Series) ListFeedback() (labels []Feedback) {
	for _, stored := range s.feedback {
		if stored > 0 {
			labels = append(labels, Feedback{stored/2 - 1, stored%2 == 1})
		}
	}
	return labels
}

// AddFeedback adds a label, in place of any other at its time, and reports whether that changed anything. It needs the cold part.
func (s *Series) AddFeedback(label Feedback) (changed bool, err error) {
	labels := s.ListFeedback()
	if slices.Contains(labels, label) {
		return false, nil
	}
	labels = append(slices.DeleteFunc(labels, func(old Feedback) bool { return old.TimeMs == label.TimeMs }), label)
	if len(labels) > MaxFeedbackCount {
		return false, ErrTooMuchFeedback
	}
	s.setFeedback(labels)
	return true, nil
}

// DeleteFeedback removes the label at a time, and reports whether there was one. It needs the cold part.
func (s *Series) DeleteFeedback(timeMs int64) bool {
	labels := s.ListFeedback()
	kept := slices.DeleteFunc(labels, func(old Feedback) bool { return old.TimeMs == timeMs })
	if len(kept) < len(labels) {
		s.setFeedback(kept)
	}
	return len(kept) < len(labels)
}

func (s *Series) setFeedback(labels []Feedback) {
	s.feedback, s.coldChanged = feedbackLog{}, true
	steps := 0
	for i, label := range labels {
		if s.feedback[i] = 2 * (label.TimeMs + 1); label.IsMissed {
			s.feedback[i]++
			steps++
		} else {
			steps--
		}
	}
	slices.Sort(s.feedback[:len(labels)])
	s.band.feedbackSteps = int8(min(max(steps, -maxFeedbackSteps), maxFeedbackSteps))
}

// GetSensitivityFactor returns the factor that feedback applies to the rule's sensitivity.
func (s *Series) GetSensitivityFactor() float64 {
	return math.Pow(s.getParameters().FeedbackStep, float64(s.band.feedbackSteps))
}
